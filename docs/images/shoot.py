"""Take a picture of a page that `--html` wrote. It needs the dev extra, and `chromium` on the PATH."""

import shutil
from pathlib import Path

import click
from playwright.sync_api import sync_playwright


@click.command()
@click.argument("html", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("png", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--open", "opened", multiple=True, metavar="PART", help="Open this part's row.")
@click.option("--dark", is_flag=True)
@click.option("--width", default=1200, show_default=True)
@click.option("--height", type=int, help="Default: the whole page.")
@click.option("--scale", default=2, show_default=True)
def shoot(html, png, opened, dark, width, height, scale):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": width, "height": height or 400},
            device_scale_factor=scale,
            color_scheme="dark" if dark else "light",
        )
        page.goto(html.resolve().as_uri())
        for part in opened:
            name = page.locator(".about b").and_(page.get_by_text(part, exact=True))
            page.locator("[data-row]", has=name).evaluate("row => row.open = true")
        page.screenshot(path=png, full_page=height is None)


if __name__ == "__main__":
    shoot()
