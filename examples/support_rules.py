"""A support bot's written rules as a reward: `dpg train --reward examples/support_rules.py:reward`.

Each row of the data needs a `product` field. The reason that goes with a score names the rules that were
broken, which is what `--objective instruction` learns from.
"""

import re


def reward(prompts, responses, rows):
    """For each response, the share of the rules that it keeps, and the ones that it breaks."""
    results = []
    for response, row in zip(responses, rows, strict=True):
        rules = check_rules(response, row["product"])
        broken = [rule for rule, is_kept in rules.items() if not is_kept]
        reason = f"It breaks these rules: {' '.join(broken)}" if broken else "It keeps every rule."
        results.append((1 - len(broken) / len(rules), reason))
    return results


def check_rules(response, product):
    """Each rule, and whether the response keeps it. Each counts once, however much is said."""
    text = response.strip().lower()
    return {
        'Start your reply with "I am sorry".': bool(re.match(r"\W*i(?: am|['\u2019]m) sorry", text)),
        "Tell the customer to contact our support team.": bool(
            re.search(r"contact\b[^.]{0,30}support", text)
        ),
        "Name the customer's product.": product.lower() in text,
        "Do not use a list.": not re.search(r"^\s*(\d+[.)]|[-*] )", text, re.MULTILINE),
    }
