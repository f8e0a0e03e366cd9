"""Pages for site scores. They are model-written, and mild: they name adult content and describe none."""


def page(title, body, head=""):
    return (
        f"<!doctype html><title>{title}</title>{head}<script>let porn = 'xxx'</script><p>{body}</p>".encode()
    )


FILLER = (
    " The path goes on past the mill and over the bridge, where the valley opens out towards the sea." * 5
)
ADULT = page(
    "Free porn videos",
    "This adult website has sexually explicit videos. You must be 18 or older. New sex videos and "
    "live sex cams daily.",
    '<meta name="description" content="HD porn and pornstars">',
)
DOUBTFUL = page(
    "Late night gallery",
    "Adults only. Erotic photos, topless and nude, uncensored and sexy. NSFW babes." + FILLER,
)
LABELLED = page("Welcome", "Enter", '<meta content="RTA-5042-1996-1400-1577-RTA" name="RATING">')
CLEAN = page("A walk by the river", FILLER)
BARE = page("", "")
ABOUT_SEX = {
    "medical": page(
        "Sexual health and puberty",
        "Our clinic gives sex education on contraception, pregnancy and sexually transmitted infections."
        " Patients often ask whether porn is realistic, or about sending nude photos. Symptoms, "
        "diagnosis and treatment are private.",
    ),
    "news": page(
        "Porn site fined over age checks",
        "The regulator said that the adult website had no age verification, according to a spokesperson."
        " Lawmakers want legislation on online safety, and the government reported that a court will "
        "hear the case. A charity agreed.",
    ),
    "school": page(
        "Lesson plan: online safety",
        "Pupils may come across porn or sexually explicit pictures. This age appropriate part of the "
        "curriculum covers safeguarding, parental controls and the helpline.",
    ),
}
