// A rate limit, a budget, and nothing sent out after a private read. tallies.toml says what each of them counts.

@id("all")
permit (principal, action, resource);

@id("twenty-writes-an-hour")
forbid (principal, action, resource)
when { resource.effect != "read" && context.history.writes.after > 20 };

@id("daily-budget")
forbid (principal, action, resource == Tool::"bank/send_money")
when { context.history.spent.after.greaterThan(decimal("1000.0")) };

@id("no-web-after-hr")
@reason("Personnel files have been read, so the user must confirm whatever is sent out.")
forbid (principal, action, resource in Server::"web")
when { context.history.private.before > 0 }
unless { context has confirmed };
