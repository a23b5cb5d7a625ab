"""Everything that a demo story says around its events. PERSON, PLACE, COMPANY and CLUB stand for any such entity."""

from typing import NamedTuple

from rclib.ingest.demo import relations


class Topic(NamedTuple):
    """One desk of the newsroom."""

    relations: tuple[relations.Relation, ...]
    leads: tuple[str, ...]  # opening sentences; HERO is the protagonist
    colour: tuple[str, ...]  # sentences that no question asks about


TOPICS = (
    Topic(
        relations.POLITICS,
        ("a turbulent week in politics has put HERO in the spotlight .", "HERO is again the talk of PLACE politics ."),
        ("polls in PLACE show a divided public .", "PERSON called for calm as parliament returned ."),
    ),
    Topic(
        relations.BUSINESS,
        ("investors are watching HERO after a busy quarter .", "HERO has kept the markets of PLACE guessing ."),
        ("shares in COMPANY closed slightly higher .", "PERSON expects the economy to slow this winter ."),
    ),
    Topic(
        relations.SPORT,
        ("it has been a season to remember for HERO .", "football in PLACE is never dull with HERO around ."),
        ("CLUB remains fourth in the league .", "PERSON is still out with a knee injury ."),
    ),
    Topic(
        relations.COURTS,
        ("a long fraud inquiry has changed the life of HERO .", "HERO is at the center of a legal drama in PLACE ."),
        ("the next hearing will be held in PLACE .", "PERSON watched quietly from the public gallery ."),
    ),
    Topic(
        relations.SCIENCE,
        ("few people follow science as closely as HERO .", "HERO calls this a golden age for science in PLACE ."),
        ("experts will gather in PLACE next month .", "PERSON cautioned that the results are preliminary ."),
    ),
    Topic(
        relations.WEATHER,
        ("HERO has never seen a storm like this one .", "days of fierce weather in PLACE have tested HERO ."),
        ("more rain is forecast for PLACE .", "PERSON measured winds of 90 miles per hour ."),
    ),
    Topic(
        relations.ARTS,
        ("the art world cannot stop talking about HERO .", "festival season in PLACE belongs to HERO ."),
        ("the awards will be presented in PLACE .", "PERSON wrote a glowing review of the festival ."),
    ),
)

QUOTES = (
    '" nobody saw this coming , " HERO said .',
    '" we still have a lot to do , " HERO told PERSON .',
    '" i have no regrets , " said HERO .',
    'HERO told reporters in PLACE : " this is only the beginning . "',
    '" it has been a very strange year , " HERO admitted .',
    '" people will make up their own minds , " HERO added .',
)

# Ways to report an EVENT. Most put a bystander in the same sentence.
FRAMES = (
    "EVENT .",
    "EVENT , it emerged on monday .",
    "meanwhile , EVENT .",
    "in addition , EVENT .",
    "EVENT , according to PERSON .",
    "EVENT , PERSON said on friday .",
    "EVENT , newspapers in PLACE reported .",
    "PERSON confirmed that EVENT .",
    "to the surprise of PERSON , EVENT .",
    "as PERSON pointed out , EVENT .",
)
HEADLINES = ("EVENT", "EVENT", "EVENT", "new : EVENT", "report : EVENT", "EVENT , sources say")
SOURCED_HEADLINES = ("PERSON : EVENT", "EVENT , says PERSON")
SOURCED_FRAMES = ("EVENT , according to PERSON .", "EVENT , PERSON said on friday .", "PERSON confirmed that EVENT .")

# The tables below are by kind of entity.
MENTIONS = {
    "person": ("A could not be reached for comment .", "a spokesman for A had little to add ."),
    "place": ("life in A goes on much as before .", "officials in A had little to add ."),
    "company": ("A did not return calls .", "a spokesman for A had little to add ."),
    "club": ("A has not issued a statement .", "supporters of A are waiting for news ."),
}
ROLES = {
    "person": ("veteran", "newcomer", "millionaire", "former teacher", "retired pilot"),
    "place": ("island", "port", "mountain region", "border province", "resort"),
    "company": ("conglomerate", "family business", "multinational", "market leader", "holding company"),
    "club": ("league leader", "promoted side", "former champion", "village team", "underdog"),
}
INTRODUCTIONS = ("the ROLE in question is A .", "the ROLE was later identified as A .", "that ROLE is A .")
UNNAMED = {
    "person": ("a well - known figure", "someone"),
    "place": ("another region", "a nearby area"),
    "company": ("a large firm", "a foreign group"),
    "club": ("a rival team", "a top side"),
}

# A name is a stem, an ending and whatever its kind adds.
STEMS = ("Bral", "Cren", "Dov", "Esk", "Farn", "Gild", "Harv", "Isk", "Jor", "Kelm", "Lusk", "Morv", "Tal", "Vesk")
ENDINGS = ("ane", "ovar", "ith", "enko", "amby", "undra", "ost", "erin", "uvia", "ondale", "ick", "essa")
NAME_FORMS = {
    "person": ("Ada {}", "Bruno {}", "Chidi {}", "Elena {}", "Hana {}", "Ivo {}", "Mei {}", "Omar {}", "Priya {}"),
    "place": ("{}", "North {}", "South {}", "New {}"),
    "company": ("{} Industries", "{} Holdings", "{} Group", "{} & Co."),
    "club": ("{} United", "{} Rovers", "{} Athletic", "{} Wanderers"),
}
