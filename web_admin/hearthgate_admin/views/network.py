from hearthgate.policy.domains import BOX_NAME
from hearthgate.policy.network import Way, network_of, parse_network
from hearthgate.store.household.network import choose_network, confirm_network
from hearthgate_admin.routes import Done, Page, Visit, get, post

_FIELDS = ("way", "lan", "uplink", "address", "router", "ssid", "passphrase", "country")


@get("/network")
def network(visit: Visit) -> Page:
    chosen = network_of(visit.policy)
    return Page("network.html", {"chosen": chosen.as_fields() if chosen else {}})


@post("/network")
def choose(visit: Visit) -> Done:
    is_off = visit.one_of("way", "off", *Way) == "off"
    fields = {
        name: visit.text(name) if name == "passphrase" else visit.text(name).strip() for name in _FIELDS
    }
    choose_network(visit.db, None if is_off else parse_network(fields))
    return Done(f"Join the new network, open {BOX_NAME}, and confirm within ten minutes.", "/network")


@post("/network/confirm")
def confirm(visit: Visit) -> Done:
    confirm_network(visit.db)
    return Done("The network is kept.")
