"""The Network page: choosing a topology, and confirming that it works."""

from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.network import Topology, parse_network
from hearthgate.store.household.network import choose_network, confirm_network
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

# The form uses the stored keys, in which `way` is the topology.
_FIELDS = ("way", "lan", "uplink", "address", "router", "ssid", "passphrase", "country")


@get("/network")
def network(context: RequestContext) -> Page:
    chosen = context.policy.network.checked()
    return Page("network.html", {"chosen": chosen.as_fields() if chosen else {}})


@post("/network")
def choose(context: RequestContext) -> Redirect:
    if context.one_of("way", "off", *Topology) == "off":
        choose_network(context.db, None)
    else:
        fields = {name: context.text(name).strip() for name in _FIELDS}
        # A passphrase may begin or end with a space.
        fields["passphrase"] = context.text("passphrase")
        choose_network(context.db, parse_network(fields))
    return Redirect(f"Join the new network, open {BOX_DOMAIN}, and confirm within ten minutes.", "/network")


@post("/network/confirm")
def confirm(context: RequestContext) -> Redirect:
    confirm_network(context.db)
    return Redirect("The network is kept.")
