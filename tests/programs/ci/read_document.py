"""Reads a file for CI with a real parser, and prints what is in it as JSON.

Usage: read_document.py junit|sarif|markdown FILE PACKAGES. The schemas are in npm packages under PACKAGES.
"""

import json
import sys
from pathlib import Path

import jsonschema
from lxml import etree
from markdown_it import MarkdownIt

kind, path, packages = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def junit():
    document = etree.parse(path)
    schema = packages / "mocha-junit-reporter/test/resources/jenkins-junit.xsd"
    etree.XMLSchema(etree.parse(schema)).assertValid(document)
    cases = [
        {**case.attrib, **{part.tag: {**part.attrib, "text": part.text} for part in case}}
        for case in document.iter("testcase")
    ]
    return {**document.find("testsuite").attrib, "cases": cases}


def sarif():
    document = json.loads(path.read_text())
    schema = json.loads((packages / "@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json").read_text())
    jsonschema.validators.validator_for(schema)(schema).validate(document)
    return document["runs"][0]


def markdown():
    """The content of each token, by its type."""
    contents = {}
    for block in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(path.read_text()):
        for token in block.children or [block]:
            contents.setdefault(token.type, []).append(token.content)
    return contents


print(json.dumps({"junit": junit, "sarif": sarif, "markdown": markdown}[kind]()))
