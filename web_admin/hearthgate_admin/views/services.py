"""The Services page. A profile's own page posts its services here too."""

from hearthgate.policy.catalogue import SERVICES
from hearthgate.store.database import settings_change
from hearthgate.store.household.profiles import Treatment, find_scope, service_treatments, treat_services
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@get("/services")
def services(context: RequestContext) -> Page:
    treatments = service_treatments(context.db, None)
    return Page("services.html", {"services": SERVICES.values(), "treatments": treatments})


@post("/services")
def change_services(context: RequestContext) -> Redirect:
    """Store only the treatments that changed, so that a profile still follows the household in the rest."""
    profile = context.text("profile")
    with settings_change(context.db):
        before = service_treatments(context.db, find_scope(context.db, profile))
        for name in SERVICES.keys() & context.fields.keys():
            treatment = Treatment(context.one_of(name, *Treatment))
            if treatment != before.get(name, Treatment.ALLOW):
                treat_services(context.db, profile, [name], treatment)
    return Redirect("The services are saved.")
