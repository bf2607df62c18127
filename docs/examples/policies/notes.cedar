@id("read")
permit (principal, action, resource)
when { resource.effect == "read" };

@id("run-notes-save")
permit (principal, action == Action::"run", resource == Method::"notes.save");

// The Method's input schema fixes the folder and the form of the name, so the tool needs no permit of its own.
@id("write-only-in-notes-save")
permit (principal, action == Action::"call", resource == Tool::"fs/write_file")
when { context has method && context.method == Method::"notes.save" };
