# Invented articles, with questions as a person might type them. A language model wrote the text and the answers.
- article: |
    A ferry carrying 180 people ran aground near Skelby on Monday, the coastguard said. The Northern Tern had left
    Port Ansel two hours earlier, and was bound for Norway.

    Her captain, Henrik Dahl, was taken to hospital with a broken arm. A passenger, Amira Haddad, said that the crew had
    stayed calm. "Nobody pushed," Haddad told reporters.

    The ship belongs to Baltway Lines, whose chief executive, Colin Pryce, promised a full refund. An inquiry will be led
    by Fiona Mercer, a retired judge. Mercer investigated a similar accident in Denmark four years ago.
  questions:
    Who was injured?: Dahl
    Who owns the ship?: Baltway
    Where did the ferry run aground?: Skelby
    Who will head the investigation?: Mercer
    ___ said that passengers would get their money back: Pryce
    The ferry was sailing to ___: Norway
    Who praised the crew?: Haddad
    The ship set out from ___: Ansel
- article: |
    Rosa Delgado resigned as mayor of Westhaven on Friday, after auditors found that $2 million was missing from a
    housing fund. Her deputy, Peter Lindqvist, will run the city until an election in the spring.

    The loss was first reported by the Westhaven Courier. Delgado denies any wrongdoing, and her lawyer, Samuel Osei,
    called the audit "a political stunt."

    Police have arrested the fund's treasurer, Martin Kowal, at an airport in Chicago. Kowal was about to fly to Brazil.
    Helen Zhou, who lost to Delgado three years ago, said that she would stand again.
  questions:
    Who stepped down?: Delgado
    Who is the acting mayor?: Lindqvist
    Who did police arrest?: Kowal
    Where was Kowal arrested?: Chicago
    Who is Delgado's attorney?: Osei
    ___ plans to run for mayor: Zhou
    Which newspaper broke the story?: Courier
    The treasurer was trying to leave for ___: Brazil
- article: |
    Marlow Rovers beat Easton United 3-1 on Saturday to reach their first cup final. Diego Ferraz scored twice in the
    first half, and Tom Whitlock added a late penalty.

    Easton United's goal came from Kenji Mori, who was sent off ten minutes later for a foul on Ferraz. Their manager,
    Alan Brice, blamed the referee, Paul Norrish.

    Ferraz, who joined from a club in Portugal last summer, is wanted by Harbour City. The final will be played in Cardiff.
  questions:
    Who won the match?: Marlow
    Who scored two goals?: Ferraz
    Who got a red card?: Mori
    Who did Brice blame?: Norrish
    Where is the final?: Cardiff
    ___ scored from the penalty spot: Whitlock
    Which team lost?: Easton
    ___ would like to sign Ferraz: Harbour
- article: |
    Veltrix has agreed to buy its smaller rival Lumora for $900 million, the two battery makers said on Tuesday.

    Lumora was founded in a garage in Austin by Priya Raman, who will leave the company after the sale. Veltrix's chief
    executive, George Halloran, said that no factory would close.

    Unions doubt that. Denise Carver, who speaks for workers at the plant in Ohio, said that 400 jobs were at risk.
    An earlier offer from Kestrel Group was turned down in March. Regulators in Germany must still approve the deal.
  questions:
    Which company is being bought?: Lumora
    Who started Lumora?: Raman
    Who runs Veltrix?: Halloran
    Who warned of job losses?: Carver
    Where was Lumora founded?: Austin
    A bid by ___ was rejected: Kestrel
    ___ is paying $900 million: Veltrix
    The takeover needs approval in ___: Germany
- article: |
    Scientists have found a new species of frog in the mountains of Peru. It was spotted by Lucia Benavides, a student,
    during a night walk.

    Her supervisor, Owen Tarrant of Aldwick University, confirmed the find with genetic tests. The frog's closest relative
    lives in Ecuador. The expedition was paid for by the Harlan Foundation.

    Not everyone is convinced. Greta Solberg, a zoologist in Stockholm, said that two specimens were too few. The team
    has named the frog after its guide, Mateo Quispe, who died last year.
  questions:
    Who discovered the frog?: Benavides
    Where was the frog found?: Peru
    Who funded the trip?: Harlan
    Who has doubts?: Solberg
    The species is named for ___: Quispe
    Who tested the frog's DNA?: Tarrant
    Where does Solberg work?: Stockholm
    A related frog is found in ___: Ecuador
- article: |
    A painting stolen from the Corvin Museum twenty years ago has been found in an attic in Belgium. The portrait, by
    Elias Vandermolen, is thought to be worth $12 million.

    A plumber, Luc Peeters, came across it while mending a pipe, and called the police. The house had belonged to
    Victor Amsel, an art dealer who died in June. His daughter, Clara Roth, said that she knew nothing about it.

    The museum's director, Judith Lang, wept when she heard the news. The picture will be cleaned in Florence before it
    goes back on show.
  questions:
    Who found the painting?: Peeters
    Who painted the portrait?: Vandermolen
    Who owned the house?: Amsel
    Who cried?: Lang
    The portrait will be restored in ___: Florence
    Thieves took the picture from the ___: Corvin
    Who is Amsel's daughter?: Roth
    Where was the painting found?: Belgium
- article: |
    A wildfire has forced 5,000 people to leave Pinecrest, and is moving towards Lake Orrin. Governor Anita Shaw declared
    an emergency on Sunday, and asked Canada to send aircraft.

    The fire chief, Robert Ikeda, said that a fallen power line was the likely cause. The line is run by Sierra Electric,
    which declined to comment.

    One firefighter, Carlos Mena, is missing. Many families are sleeping in a school in Dunmore, where a baker,
    Nell Foster, has been handing out free bread.
  questions:
    Which town was evacuated?: Pinecrest
    Who declared an emergency?: Shaw
    Who is missing?: Mena
    Who operates the power line?: Sierra
    Who is giving away food?: Foster
    ___ was asked for planes: Canada
    People have taken shelter in ___: Dunmore
    ___ thinks a power line started the blaze: Ikeda
- article: |
    Naomi Adler won the top prize at the Trieste Film Festival on Saturday for her first feature, which she shot in
    Iceland in nineteen days. The favourite, Bruno Castell, went home with nothing.

    The film is based on a novel by Ian Mockford, and stars Lena Varga as a lighthouse keeper. Varga missed the ceremony
    because she was ill. Adler thanked her old teacher, Yusuf Demir, who lent her the money for a camera.

    The jury was chaired by Simone Aubert. Brightwater Pictures has bought the rights, and will release the film in May.
  questions:
    Who directed the winning film?: Adler
    Who wrote the book?: Mockford
    Who plays the lighthouse keeper?: Varga
    Where was the film made?: Iceland
    Who did Adler thank?: Demir
    ___ was expected to win: Castell
    Who led the jury?: Aubert
    ___ will distribute the film: Brightwater
