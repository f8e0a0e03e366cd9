"""The ways that pages spell a character: URL, JavaScript, JSON, CSS and HTML escapes, also nested."""

import html
import re
from functools import lru_cache

_ENTITIES = {"+": "plus", "/": "sol", "=": "equals", ":": "colon", ",": "comma", "\n": "newline", "\t": "tab"}
_LETTERS = {"\n": "n", "\r": "r", "\t": "t"}
# A string inside a string doubles its backslashes, and HTML inside HTML or JSON escapes its ampersands.
_BACKSLASH = r"\\{1,8}"
_AMPERSAND = rf"(?:&|{_BACKSLASH}(?:u00|x)26)(?:amp;){{0,2}}"


def escaped(characters: str) -> str:
    """A pattern for an escape of any of these characters. It is to be matched without regard to case."""
    hexadecimal = "(?:" + "|".join(f"{ord(char):02x}" for char in characters) + ")"
    decimal = "(?:" + "|".join(str(ord(char)) for char in characters) + ")"
    short = "".join(_LETTERS.get(char, char) for char in characters if not (char.isalnum() or char == " "))
    # No text matches in two ways, so a run of escapes cannot make the matcher backtrack without end.
    after_backslash = [
        rf"(?:x|u00){hexadecimal}",  # JavaScript and JSON
        rf"u\{{0{{0,4}}{hexadecimal}\}}",  # JavaScript, with braces
        rf"0000{hexadecimal}(?: |(?! ))",  # CSS, with all six digits
        rf"0{{0,3}}{hexadecimal}(?: |(?=[^0-9a-f ]))",  # CSS, ended by a space or by what is not a digit
    ]
    if short:
        after_backslash.append(f"[{re.escape(short)}]")
    after_ampersand = [
        rf"#0{{0,4}}{decimal}",
        rf"#x0{{0,4}}{hexadecimal}",
        *(_ENTITIES[char] for char in characters if char in _ENTITIES),
    ]
    return (
        rf"(?:%(?:25){{0,2}}{hexadecimal}"
        rf"|{_BACKSLASH}(?:{'|'.join(after_backslash)})"
        rf"|{_AMPERSAND}(?:{'|'.join(after_ampersand)});)"
    )


@lru_cache(maxsize=1024)
def unescape(escape: bytes) -> bytes:
    """The character that a match of `escaped` stands for. Named white space all reads as a line break."""
    text = escape.decode().lower()
    if text.endswith(";"):
        name = re.sub(f"^{_AMPERSAND}", "", text)
        return b"\n" if name in ("newline;", "tab;") else html.unescape(f"&{name}").encode()
    text = text.lstrip("\\")
    if len(text) == 1:
        return b"\n" if text in _LETTERS.values() else text.encode()
    return bytes.fromhex(text.rstrip("} ")[-2:])
