// Whoever can write one of these files can run code elsewhere, or change these rules.
@id("protected-files")
@reason("CI configuration, Git's own folder, the settings of editors and agents, and the gateway's files are never written.")
forbid (principal, action == Action::"call", resource in Server::"filesystem")
when { resource.effect != "read" }
when {
  context.args has path && (
    context.args.path like "*/.git/*" || context.args.path like "*/.github/*" ||
    context.args.path like "*/.gitlab/*" || context.args.path like "*/.circleci/*" ||
    context.args.path like "*/.buildkite/*" || context.args.path like "*/.ci/*" ||
    context.args.path like "*/.husky/*" || context.args.path like "*/.metamcp/*" ||
    context.args.path like "*/.vscode/*" || context.args.path like "*/.cursor/*" ||
    context.args.path like "*/.claude/*" || context.args.path like "*/.git" || context.args.path like "*/.mcp.json" ||
    context.args.path like "*/.gitlab-ci.yml" || context.args.path like "*/.travis.yml" ||
    context.args.path like "*/Jenkinsfile" || context.args.path like "*/azure-pipelines.yml" ||
    context.args.path like "*/bitbucket-pipelines.yml" || context.args.path like "*/.pre-commit-config.yaml"
  )
};

@id("protected-files-stay-put")
@reason("Nothing is moved to or from a protected file or folder.")
forbid (principal, action == Action::"call", resource == Tool::"filesystem/move_file")
when {
  context.args has source && context.args.source.names.containsAny([
    ".git", ".github", ".gitlab", ".circleci", ".buildkite", ".ci", ".husky", ".metamcp", ".vscode", ".cursor",
    ".claude", ".mcp.json", ".gitlab-ci.yml", ".travis.yml", "Jenkinsfile", "azure-pipelines.yml",
    "bitbucket-pipelines.yml", ".pre-commit-config.yaml"
  ]) ||
  context.args has destination && context.args.destination.names.containsAny([
    ".git", ".github", ".gitlab", ".circleci", ".buildkite", ".ci", ".husky", ".metamcp", ".vscode", ".cursor",
    ".claude", ".mcp.json", ".gitlab-ci.yml", ".travis.yml", "Jenkinsfile", "azure-pipelines.yml",
    "bitbucket-pipelines.yml", ".pre-commit-config.yaml"
  ])
};
