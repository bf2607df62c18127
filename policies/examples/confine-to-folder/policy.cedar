// Confines the official filesystem server, configured as `fs`, to /srv/docs.
//
// The tools are named, since each takes its location in `path`. Others take `paths`, or `source` and `destination`,
// which these policies do not look at. Symbolic links are not resolved, so also start the server on this folder only.

@id("read-docs")
@reason("Only absolute paths under /srv/docs may be read.")
permit (principal, action == Action::"call", resource in Server::"fs")
when { ["read_text_file", "list_directory", "get_file_info"].contains(resource.name) }
// "/srv/docs*" would also match /srv/docs-private.
when { context.args has path && (context.args.path == "/srv/docs" || context.args.path like "/srv/docs/*") };

@id("write-drafts")
@reason("Only files under /srv/docs/drafts may be written.")
permit (principal, action == Action::"call", resource == Tool::"fs/write_file")
when { context.args has path && context.args.path like "/srv/docs/drafts/*" };
