"""A tab in Chromium."""

import pytest
from playwright.async_api import async_playwright

from tests.support.outside import program

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
           --disable-component-update --disable-sync"""

# The lowest WCAG contrast of any HTML text against what is behind it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const rgba = (colour) => {
    pen.reset(); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    return pen.getImageData(0, 0, 1, 1).data;
  };
  const light = (c) => [.2126, .7152, .0722].reduce((sum, weight, i) =>
    sum + weight * (c[i] <= 10 ? c[i] / 3294.6 : ((c[i] / 255 + .055) / 1.055) ** 2.4), .05);
  const behind = (e) => {
    const colour = rgba(getComputedStyle(e).backgroundColor);
    return colour[3] ? colour : behind(e.parentElement);
  };
  const written = [...document.querySelectorAll("body *:not(svg *)")]
    .filter((e) => [...e.childNodes].some((n) => n.nodeType == 3 && n.data.trim()));
  const ratios = written.map((e) => light(rgba(getComputedStyle(e).color)) / light(behind(e)));
  return Math.min(...ratios.map((r) => Math.max(r, 1 / r)));
}"""


@pytest.fixture
async def tab():
    path = program("chromium")
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=path, args=FLAGS.split())
        yield await browser.new_page()
        await browser.close()
