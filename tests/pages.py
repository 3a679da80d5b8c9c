"""What must hold of every page in a browser, and the pictures that a page carries."""

import base64
import io
import re
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
from PIL import Image

A4_TEXT_WIDTH = 672  # pixels: 210 mm, less two margins of 16
OVERFLOWING = """() => [...document.querySelectorAll("main *")]
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .filter(each => !(matchMedia("screen").matches && each.closest(".scroll > *, svg")))
    .map(each => each.outerHTML.slice(0, 80))"""


def assert_fits(page):
    """On a telephone, where a wide table may scroll in its own box, and on A4, where it cannot."""
    page.eval_on_selector_all("details", "all => all.forEach(each => { each.open = true })")
    for media, width in (("screen", 400), ("print", A4_TEXT_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.evaluate(OVERFLOWING)
    page.emulate_media(media="screen")


def linked_files(page):
    """The paths of its links. Those within the page must have their target."""
    paths = set()
    for link in map(urlparse, page.eval_on_selector_all("a", "all => all.map(each => each.href)")):
        assert link.scheme == "file"
        if link.fragment:
            assert page.locator(f"[id='{link.fragment}']").count() == 1
        else:
            paths.add(url2pathname(link.path))
    return paths


def embedded(html, form):
    """The page's pictures of this format, as RGBA arrays."""
    found = re.findall(rf"data:image/{form};base64,([^\"]+)", html)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(x))).convert("RGBA")) for x in found]
