// Lets the tool `fetch`, of a server configured as `web`, reach only some hosts.
//
// Policy sees the address that is asked for. It sees no redirect and no DNS answer, so restrict the server's network
// as well.

@id("known-hosts")
@reason("Only https://docs.example.com, https://api.example.com and https://*.example.org may be fetched.")
permit (principal, action == Action::"call", resource == Tool::"web/fetch")
when {
  context.args has url &&
  context.args.url.scheme == "https" &&
  context.args.url.port == 443 &&
  (["docs.example.com", "api.example.com"].contains(context.args.url.host) ||
   context.args.url.host like "*.example.org")
};
