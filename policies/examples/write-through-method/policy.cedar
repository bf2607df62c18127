// The only write is one step of one Method, `bugs.file`, whose manifest fixes the repository and checks the input.
// So whoever may edit the Methods folder must be trusted as much as whoever may edit this file.

@id("reads")
permit (principal, action == Action::"call", resource)
when { resource.effect == "read" };

@id("run-file-bug")
permit (principal, action == Action::"run", resource == Method::"bugs.file");

// `context.method` is set by the gateway, for the steps of a run. A caller cannot supply it.
@id("file-bug-step")
permit (principal, action == Action::"call", resource == Tool::"github/create_issue")
when { context has method && context.method == Method::"bugs.file" };
