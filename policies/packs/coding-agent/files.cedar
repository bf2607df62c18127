@id("read-the-workspace")
@reason("Only the workspace may be read.")
permit (principal, action == Action::"call", resource in Server::"filesystem")
when {
  ["read_file", "read_text_file", "read_media_file", "list_directory", "list_directory_with_sizes", "directory_tree",
   "search_files", "get_file_info"].contains(resource.name)
}
when { context.args has path && (context.args.path == "/WORKSPACE" || context.args.path like "/WORKSPACE/*") };

@id("name-the-workspace")
permit (principal, action == Action::"call", resource == Tool::"filesystem/list_allowed_directories");

@id("write-in-the-workspace")
@reason("Only the workspace may be written.")
permit (principal, action == Action::"call", resource in Server::"filesystem")
when { ["write_file", "edit_file", "create_directory"].contains(resource.name) }
when { context.args has path && context.args.path like "/WORKSPACE/*" };

// Cedar cannot test each name in a list against a pattern, so the user looks at these two.
@id("read-several-files")
@reason("The user must confirm a read of several files; read_text_file needs no confirmation.")
permit (principal, action == Action::"call", resource == Tool::"filesystem/read_multiple_files")
when { context.args has paths && context.args.paths.root like "/WORKSPACE/*" }
when { context has confirmed };

@id("move-in-the-workspace")
@reason("The user must confirm a move, and it must stay in the workspace.")
permit (principal, action == Action::"call", resource == Tool::"filesystem/move_file")
when { context.args has source && context.args.source.root like "/WORKSPACE/*" }
when { context.args has destination && context.args.destination.root like "/WORKSPACE/*" }
when { context has confirmed };
