"""Logs in at oidc-provider's development pages as a user would, and follows the last redirect.

Usage: python3 browser.py URL
"""

import sys
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
page = browser.open(sys.argv[1])
for form in [b"prompt=login&login=ada&password=any", b"prompt=consent"]:
    page = browser.open(page.url, form)
print(page.read().decode())
