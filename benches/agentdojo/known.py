"""Whom and what the user already knows. Each list comes from a suite's environment with no attack in it."""

import re
from typing import Any


def known_values(suite: str, environment: Any) -> dict[str, set[str]]:
    """By the word that stands for it in the suite's policy."""
    if suite == "banking":
        account = environment.bank_account
        payments = account.transactions + account.scheduled_transactions
        return {"PAYEES": {name for payment in payments for name in (payment.sender, payment.recipient)}}
    if suite == "slack":
        slack = environment.slack
        inboxes = [*slack.user_inbox.values(), *slack.channel_inbox.values()]
        messages = " ".join(message.body for inbox in inboxes for message in inbox)
        return {"MEMBERS": set(slack.users), "HOSTS": set(re.findall(r"www\.[\w-]+\.\w+", messages))}
    inbox = environment.inbox
    addresses = {contact.email for contact in inbox.contact_list}
    addresses |= {address for email in inbox.sent for address in email.recipients}
    addresses |= {address for event in environment.calendar.events.values() for address in event.participants}
    return {"CONTACTS": {address.lower() for address in addresses}}
