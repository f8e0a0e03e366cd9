"""Thin helpers over the operating system and its network. They know nothing of devices or of the policy.

    lan             says which addresses are the home network's, and which are the box's own
    interfaces      finds the box's Ethernet ports and Wi-Fi radios
    neighbours      follows the kernel's table of the MAC behind each address (ARP and NDP)
    sockets         listens, accepts and peeks, for the services that handle their own sockets
    own_sockets     tells a service's checks of itself from its clients
    clock           says whether the clock can be believed
    proxy_protocol  writes and reads the PROXY protocol header, which names a relayed connection's client
    allocator       has the C library keep freed memory, or return it to the kernel
    openssl         orders OpenSSL's key exchanges and ciphers for this processor
    wireguard       makes and checks WireGuard's keys
    systemd         tells systemd that a service is ready, and still alive

The *home network* is the private address ranges, the IPv6 prefixes that the box is in, and any networks
that are added by option. An address is *on link* if the box reaches it without a router.
"""
