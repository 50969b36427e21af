"""The script that sends messages with Apprise, all at once. It imports nothing of Fleet's.

It reads `{"messages": [{"target", "url", "status", "title", "body"}]}`, and prints `{"target", "error"}` for
each as it ends. A message with no body only has its URL checked.
"""

import html
import json
import logging
import re
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

_TYPES = {"done": NotifyType.SUCCESS, "failed": NotifyType.FAILURE, "test": NotifyType.INFO}


def send(url: str, status: str, title: str, body: str) -> str | None:
    """Send one message, and return None or the reason why that failed.

    The reason is never Apprise's own text, which may hold parts of the URL.
    """
    asset = AppriseAsset(app_id="Fleet", app_desc="Fleet", image_url_mask="", image_url_logo="")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        return "Apprise does not accept its URL (a plain webhook is written as json:// or jsons://)"
    if not body:
        return None
    body_format = NotifyFormat.TEXT
    if service.resolve_format(body_format) == NotifyFormat.HTML:
        # Apprise would make every space a no-break space, and a copied command would not run.
        body, body_format = f"<pre>{html.escape(body, quote=False)}</pre>", NotifyFormat.HTML
    result = Apprise(service, asset=asset).notify(
        body, title, _TYPES.get(status, NotifyType.WARNING), body_format, log_level=logging.WARNING
    )
    if result:
        return None
    code = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    return f"the server answered {code[1]}" if code else "the server could not be reached, or refused it"


def main() -> None:
    messages = json.load(sys.stdin)["messages"]
    with ThreadPoolExecutor(len(messages)) as threads:
        targets = {
            threads.submit(send, each["url"], each["status"], each["title"], each["body"]): each["target"]
            for each in messages
        }
        for done in as_completed(targets):
            crash = done.exception()
            error = f"Apprise raised {type(crash).__name__}" if crash else done.result()
            print(json.dumps({"target": targets[done], "error": error}), flush=True)


if __name__ == "__main__":
    main()
