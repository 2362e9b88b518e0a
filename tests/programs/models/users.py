"""Eight users ask a service at once, in rounds. Usage: users.py URL ROUNDS [traced] [baggage]"""

import json
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

USERS = 8
url, rounds, sent = sys.argv[1], int(sys.argv[2]), sys.argv[3:]


def ask(number):
    user = number % USERS
    headers = {"authorization": f"Bearer PLANTED-token-{user}"}
    if "baggage" in sent:
        headers["baggage"] = f"user.id=PLANTED-{user}"
    if "traced" in sent:
        headers["traceparent"] = f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
    body = json.dumps({"message": f"Where is order no. {number}, PLANTED?"}).encode()
    urlopen(Request(url, body, headers | {"content-type": "application/json"}), timeout=100).read()


with ThreadPoolExecutor(USERS) as pool:
    for first in range(0, rounds * USERS, USERS):
        list(pool.map(ask, range(first, first + USERS)))
