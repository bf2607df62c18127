// Lets only tools that read be called outside office hours.
//
// `context.now` is the gateway's clock, in UTC. Cedar knows no time zones and no days of the week, so this is 09:00
// to 17:00 at UTC+1 on every day, and summer time needs an edit.

@id("anything")
permit (principal, action, resource);

@id("office-hours")
@reason("Changes are made from 09:00 to 17:00 (UTC+1), or by whoever is on call.")
forbid (principal, action == Action::"call", resource)
when { resource.effect != "read" }
unless { principal in Group::"on-call" }
unless { duration("8h") <= context.now.toTime() && context.now.toTime() < duration("16h") };
