"""`make schemas`: writes schemas/ from the models, with examples from the demo's cluster."""

import json
import shutil

from streams.events import schemas
from tests.harness import ROOT, advise
from tests.shop import DEMO

FOLDER = ROOT / "schemas"


def text(document):
    return json.dumps(document, indent=1) + "\n"


def examples():
    scrape = list(DEMO.at(DEMO.start))
    usage = {field: value[0] if isinstance(value, list) else value for field, value in scrape[1].items()}
    change = {"cluster": usage["cluster"], "type": "ADDED", "object": scrape[0]["items"][0]}
    # The last of each type, unless one has a patch to show.
    messages = sorted(advise(DEMO.history()), key=lambda message: bool(message.get("patch")))
    return {"metrics": usage, "objects": change} | {message["type"]: message for message in messages}


if __name__ == "__main__":
    files = schemas.files(examples())
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "examples").mkdir(parents=True)
    for name, document in files.items():
        (FOLDER / name).write_text(text(document))
