"""The peer for text: mitmproxy undoes a page's coding and searches it for data URLs."""

import re

DATA_URL = re.compile(rb"data:image/[a-z+]+;base64,[A-Za-z0-9+/=]+")


def response(flow):
    flow.metadata["pictures"] = DATA_URL.findall(flow.response.content)
