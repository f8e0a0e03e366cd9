from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.network import Topology, parse_network
from hearthgate.store.household.network import choose_network, confirm_network
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

_FIELDS = ("way", "lan", "uplink", "address", "router", "ssid", "passphrase", "country")


@get("/network")
def network(context: RequestContext) -> Page:
    chosen = context.policy.network.checked()
    return Page("network.html", {"chosen": chosen.as_fields() if chosen else {}})


@post("/network")
def choose(context: RequestContext) -> Redirect:
    is_off = context.one_of("way", "off", *Topology) == "off"
    fields = {
        name: context.text(name) if name == "passphrase" else context.text(name).strip() for name in _FIELDS
    }
    choose_network(context.db, None if is_off else parse_network(fields))
    return Redirect(f"Join the new network, open {BOX_DOMAIN}, and confirm within ten minutes.", "/network")


@post("/network/confirm")
def confirm(context: RequestContext) -> Redirect:
    confirm_network(context.db)
    return Redirect("The network is kept.")
