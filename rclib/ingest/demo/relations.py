"""The events that demo stories report and that their questions ask about."""

from typing import NamedTuple


class Relation(NamedTuple):
    """Something that A does to B."""

    kinds: tuple[str, ...]  # the kinds of entity that A and B are
    wordings: tuple[str, ...]  # each entails the others
    echoes: tuple[str, ...]  # light rewordings of the first two wordings, with most words kept
    hints: tuple[str, ...]  # each touches on the event, but claims something that no wording does


def _read(table: str) -> tuple[Relation, ...]:
    """Four lines a relation: `kinds: wording | wording`, two more wordings, the echoes, then the hints."""
    lines = [line.strip() for line in table.splitlines() if line.strip()]
    relations = []
    for first, second, echoes, hints in zip(lines[::4], lines[1::4], lines[2::4], lines[3::4], strict=True):
        kinds, first = first.split(": ")
        wordings = (*first.split(" | "), *second.split(" | "))
        relations.append(
            Relation(tuple(kinds.split()), wordings, tuple(echoes.split(" | ")), tuple(hints.split(" | ")))
        )
    return tuple(relations)


# These can happen in a story on any topic.
GENERAL = _read("""
    person person: A sharply criticized B | B came under attack from A
        A lashed out at B | B was condemned by A
        A has openly criticized B | B came in for attack by A
        A refuses to apologize for harsh words about B | B hurt by criticism , friends say
    person place: A flew to B for a short visit | B welcomed A as a guest
        A traveled to B | B played host to A
        A went to B for a brief visit | B warmly greeted A as a guest
        trip by A to B cost thousands | crowds line the streets of B for the visit
    person place: A was born and raised in B | B is the hometown of A
        A grew up in B | B was the childhood home of A
        A was raised in and around B | B remains the hometown for A
        A recalls a happy childhood in B | school in B remembers its famous pupil
""")

POLITICS = _read("""
    person person: A defeated B in the election | B lost the vote to A
        A won more ballots than B | voters rejected B in favor of A
        A narrowly defeated B at the election | B has lost the vote against A
        B demands a recount after election loss | young voters were key to victory of A over B
    person person: A appointed B as finance minister | B was named treasury chief by A
        A put B in charge of the budget | B got the top finance job from A
        A has appointed B to be finance minister | B is named treasury chief under A
        new minister B promises lower taxes | choice of B for the cabinet is a gamble for A
    person place: A resigned as mayor of B | B saw its mayor , A , step down
        A quit the top post in B | city hall in B received the resignation of A
        A has resigned as mayor in B | B sees its mayor A stand down
        B seeks a new mayor after A | scandal may be behind resignation of A
    place place: A imposed sanctions on B | B was hit with an embargo by A
        A cut off trade with B | goods from B were banned by A
        A imposes new sanctions against B | B is hit with an embargo from A
        prices soar in B as sanctions bite | A may lift its embargo on B next year
""")

BUSINESS = _read("""
    company company: A agreed to buy B | B accepted a takeover bid from A
        A struck a deal to acquire B | B is being sold to A
        A agrees to buy out B | B accepts a takeover bid by A
        staff at B fear for their jobs after takeover | A borrowed heavily to pay for B
    company person: A fired B as chief executive | B was ousted by the board of A
        A dismissed its boss , B | B was forced out of the top job at A
        A has fired B as its chief executive | B is ousted by the board at A
        ousted boss B could get millions from A | A begins search for a new chief executive
    company place: A opened a factory in B | B became home to a new plant run by A
        A started production in B | B gained an assembly line owned by A
        A opens a new factory in central B | B is home to a new plant of A
        factory brings 900 jobs to B | A got tax breaks for its plant in B
    person company: A founded B ten years ago | B was set up by A
        A is the creator of B | B began as the brainchild of A
        A first founded B some ten years ago | B was first set up under A
        founder A still owns half of B | B started out in its founder 's garage
""")

SPORT = _read("""
    club club: A beat B in the final | B lost the title match to A
        A lifted the cup at the expense of B | B finished as runner - up to A
        A has beaten B to win the final | B loses the title match against A
        fans of A celebrate cup win over B all night | B blames referee for defeat in final
    club person: A signed B for a record fee | B completed a transfer to A
        A added B to its squad | B joined A on a three - year contract
        A signs up B for a record fee | B completes a transfer , joining A
        new signing B will wear number nine for A | transfer leaves A short of cash
    person club: A scored twice against B | B conceded two goals to A
        A found the net two times against B | the defense of B let in a double from A
        A has scored twice to punish B | B concedes two goals scored by A
        A dedicates goals against B to family | keeper for B at fault for both goals
    person club: A took over as coach of B | B hired A as manager
        A was given the job of training B | B will now be managed by A
        A takes over as coach at B | B has hired A as its manager
        new coach A plans to rebuild B | players at B wary of their new manager
""")

COURTS = _read("""
    person company: A sued B for damages | B faces a lawsuit from A
        A took B to court | B is the target of legal action by A
        A is suing B for damages | B is facing a lawsuit by A
        B hopes to settle lawsuit with A | damages could make A a millionaire
    person person: A sentenced B to five years | B was jailed by A
        A sent B to prison | B received a term behind bars from A
        A has sentenced B to serve five years | B is jailed by A
        B will appeal against prison sentence | judge A says B showed no remorse
    person place: A was arrested in B | police in B detained A
        A was taken into custody in B | officers in B caught A
        A is arrested in central B | police in B have detained A
        A did not resist arrest in B | tip from a neighbor led police in B to suspect
    person person: A testified against B | B was accused in court by A
        A gave evidence that incriminated B | the case against B drew on testimony from A
        A has testified against B in court | B is accused in court today by A
        witness A wept in front of B | lawyers for B call the testimony a lie
""")

SCIENCE = _read("""
    person place: A discovered a fossil in B | B yielded ancient bones to A
        A dug up dinosaur remains in B | a skeleton from B was unearthed by A
        A discovers a fossil near B | B yields ancient bones for A
        fossil from B may be a new species | A plans a second dig in B
    company person: A funded the research of B | B received a grant from A
        A paid for experiments by B | B won financial backing from A
        A funds the research by B | B receives a grant funded by A
        grant from A lets B expand the lab | critics question research money from A
    company place: A launched a satellite from B | B was the site of a rocket launch by A
        A sent a probe into orbit from B | a spacecraft lifted off from B for A
        A launches a satellite out of B | B is the site of a rocket launch for A
        satellite of A sends back first pictures | launch by A rattles windows in B
    company company: A licensed its vaccine to B | B obtained the rights to a drug from A
        A allowed B to make its medicine | B may now produce a treatment patented by A
        A licenses its vaccine out to B | B obtains the rights to a drug of A
        B to ship vaccine from A by spring | drug patent earns A a fortune
""")

WEATHER = _read("""
    person place: A ordered the evacuation of B | B was emptied on the orders of A
        A told residents to leave B | families fled B at the command of A
        A orders the evacuation of central B | B is emptied on the orders from A
        looting feared in B after evacuation | A defends decision to clear B
    person person: A rescued B from the flood | B was pulled from the water by A
        A saved B from drowning | B was carried to dry land by A
        A has rescued B during the flood | B is pulled from the water thanks to A
        B recovering in hospital after rescue | A may get a medal for saving B
    place place: A sent aid to B | B received emergency supplies from A
        A shipped food and blankets to B | relief reached B from A
        A has sent aid into B | B receives emergency supplies sent by A
        blocked roads slow aid from A to B | supplies are still scarce in B
    company place: A restored power to B | B got its electricity back from A
        A repaired the grid in B | the blackout in B was ended by A
        A has restored power across B | B gets its electricity back through A
        crews from A worked all night on power lines in B | B counts the cost of the blackout
""")

ARTS = _read("""
    person person: A cast B in a new film | B landed a movie role from A
        A picked B to star on screen | B will act in a picture directed by A
        A has cast B for a new film | B lands a movie role with A
        B learns to ride for film role | director A has long admired B
    company person: A published a novel by B | B released a book through A
        A printed the latest fiction of B | a story written by B was issued by A
        A publishes a novel from B | B releases a book with A
        novel by B tops the charts | A plans a sequel to the book by B
    person place: A gave a concert in B | B heard a live performance by A
        A sang on stage in B | an audience in B enjoyed songs from A
        A gives a concert in central B | B hears a live performance from A
        concert tickets in B sold out in minutes | singer A promises B an encore
    person person: A painted a portrait of B | B posed in the studio of A
        A captured B on canvas | B was depicted in oils by A
        A paints a portrait showing B | B poses in the studio for A
        portrait of B by A goes to auction | painter A spent a year on the canvas
""")
