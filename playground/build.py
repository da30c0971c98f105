#!/usr/bin/env python3
"""Builds the playground: one HTML file that holds its styles, scripts, samples and WebAssembly module."""

import argparse
import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRIPLE = "wasm32-unknown-unknown"


def build_module(target: Path) -> bytes:
    command = ["cargo", "build", "--quiet", "--locked", "--release", "--target", TRIPLE, "--target-dir", str(target)]
    if subprocess.run(command, cwd=HERE, check=False).returncode:
        sys.exit(f"The module did not build. If the target is missing: rustup target add {TRIPLE}")
    return (target / TRIPLE / "release/tenure_playground.wasm").read_bytes()


def assemble(module: bytes) -> str:
    samples = json.loads((HERE / "samples/index.json").read_text("utf-8"))
    for sample in samples:
        sample["text"] = (HERE / "samples" / sample.pop("file")).read_text("utf-8")
    made = {
        # No text in a sample can then end its element.
        "samples": json.dumps(samples).replace("<", "\\u003c"),
        "module": base64.b64encode(module).decode(),
    }

    def part(match: re.Match[str]) -> str:
        return made.get(match[1]) or (HERE / "page" / match[1]).read_text("utf-8")

    return re.sub(r"\{\{([\w.]+)\}\}", part, (HERE / "page/index.html").read_text("utf-8"))


def main() -> None:
    target = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")).resolve() / "playground"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=target / "index.html", help="default: %(default)s")
    page = parser.parse_args().page
    text = assemble(build_module(target))
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, "utf-8")
    print(page.resolve().as_uri())


if __name__ == "__main__":
    main()
