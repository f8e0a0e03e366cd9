"""The admin site.

server   takes HTTP and HTTPS on one port, and learns which device is calling
app      the guards that every request passes, then the view, on the one thread that has the database
routes   how a view is declared; it needs a signed-in parent unless it says otherwise
views    plain functions from a `RequestContext` to a page, through the same store operations as the CLI
"""
