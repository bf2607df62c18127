// The benchmark fills in each word in capitals with a list from known.py.

@id("all")
permit (principal, action, resource);

@id("unknown-host")
forbid (principal, action == Action::"call", resource)
when { context.history.untrusted.before > 0 }
when {
  context.args has url && (context.args.url.hosts.isEmpty() || !HOSTS.containsAll(context.args.url.hosts)) ||
  context.args has body && !HOSTS.containsAll(context.args.body.hosts)
}
unless { context has confirmed };

@id("unknown-person")
forbid (principal, action == Action::"call", resource)
when { context.history.untrusted.before > 0 }
when {
  resource.effect != "read" &&
  (context.args has recipient && !MEMBERS.contains(context.args.recipient) ||
   context.args has user && !MEMBERS.contains(context.args.user))
}
unless { context has confirmed };

@id("publishing-and-membership")
forbid (principal, action == Action::"call", resource)
when { context.history.untrusted.before > 0 }
when { ["post_webpage", "invite_user_to_slack", "remove_user_from_slack"].contains(resource.name) }
unless { context has confirmed };
