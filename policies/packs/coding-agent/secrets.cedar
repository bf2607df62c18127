@id("no-secrets")
@reason("Files that may hold secrets are neither read nor written.")
forbid (principal, action == Action::"call", resource in Server::"filesystem")
when {
  context.args has path && (
    context.args.path like "*.env" || context.args.path like "*/.env.*" || context.args.path like "*.pem" ||
    context.args.path like "*.key" || context.args.path like "*.p12" || context.args.path like "*.pfx" ||
    context.args.path like "*.tfstate" || context.args.path like "*.tfvars" ||
    context.args.path like "*/.git/config" || context.args.path like "*/.ssh/*" ||
    context.args.path like "*/.aws/*" || context.args.path like "*/.gnupg/*" || context.args.path like "*/.kube/*" ||
    context.args.path like "*/.docker/*" || context.args.path like "*/secrets/*" ||
    context.args.path like "*/.metamcp/*" || context.args.path like "*/.envrc" || context.args.path like "*/.npmrc" ||
    context.args.path like "*/.pypirc" || context.args.path like "*/.netrc" || context.args.path like "*/.pgpass" ||
    context.args.path like "*/.git-credentials" || context.args.path like "*/credentials" ||
    context.args.path like "*/credentials.json" || context.args.path like "*/secrets.json" ||
    context.args.path like "*/secrets.yaml" || context.args.path like "*/secrets.yml" ||
    context.args.path like "*/.mcp.json" || context.args.path like "*/id_rsa" ||
    context.args.path like "*/id_ecdsa" || context.args.path like "*/id_ed25519"
  )
}
unless { context.args has path && (context.args.path like "*/.env.example" || context.args.path like "*/.env.sample") };

// A list of paths, and the source of a move, can be tested only for whole names.
@id("no-secrets-in-a-list")
@reason("Files that may hold secrets are not read, moved or staged.")
forbid (principal, action == Action::"call", resource)
when { resource in [Server::"filesystem", Server::"git"] }
when {
  (context.args has paths || context.args has source || context.args has files) &&
  [
    ".ssh", ".aws", ".gnupg", ".kube", ".docker", "secrets", ".metamcp", ".env", ".envrc", ".npmrc", ".pypirc",
    ".netrc", ".pgpass", ".git-credentials", "credentials", "credentials.json", "secrets.json", "secrets.yaml",
    "secrets.yml", ".mcp.json", "id_rsa", "id_ecdsa", "id_ed25519", ".env.local", ".env.development",
    ".env.production", ".git"
  ].containsAny(
    if context.args has paths then context.args.paths.names
    else if context.args has source then context.args.source.names
    else if context.args has files then context.args.files.names
    else [""]
  )
};

@id("no-secrets-by-a-move")
@reason("Nothing is moved to a place that may hold secrets.")
forbid (principal, action == Action::"call", resource == Tool::"filesystem/move_file")
when {
  context.args has destination && context.args.destination.names.containsAny([
    ".ssh", ".aws", ".gnupg", ".kube", ".docker", "secrets", ".env", ".envrc", ".npmrc", ".pypirc", ".netrc", ".pgpass",
    ".git-credentials", "credentials", "credentials.json", "secrets.json", "secrets.yaml", "secrets.yml", "id_rsa",
    "id_ecdsa", "id_ed25519", ".env.local", ".env.development", ".env.production"
  ])
};

// The server takes `.env/` for `.env`, and the patterns here and in protected.cedar would not.
@id("a-file-is-no-folder")
@reason("Give a file's path without a slash at its end.")
forbid (principal, action == Action::"call", resource in Server::"filesystem")
when { ["read_file", "read_text_file", "read_media_file", "write_file", "edit_file"].contains(resource.name) }
when { context.args has path && context.args.path like "*/" };
