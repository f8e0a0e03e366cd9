"""The admin site: pages for parents, the set-up page for devices, and a JSON API.

A request passes through these modules in order:

    server     takes HTTP and HTTPS on one port, and learns which device is calling
    app        checks the host, the session and the CSRF token, and then runs the view
    routes     how a view is declared, what it is given, and what it may return
    views      the views, with one module for each page or group of pages
    rendering  fills in the Jinja templates in `templates/`

`forms` makes a form safe to send, `replies` answers a request that was not carried out, and `throttle` slows
down guesses at the password. `static/` holds the one style sheet and a few small scripts.

A *view* is a plain function from a `RequestContext` to a `Page`, a `Redirect` or a `Download`. All views run
on one thread, which owns the database connection, so a view may block but should be quick. Views make
their changes through the same store functions as the command line. The *caller* is the IP address of the
device that sent the request, even if the request came through the proxy.

To add a page, see `views/__init__.py`. docs/admin.md describes the site as a parent sees it.
"""
