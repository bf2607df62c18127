@id("git-in-the-workspace")
@reason("Only the workspace's own repository may be used.")
permit (principal, action == Action::"call", resource in Server::"git")
when {
  ["git_status", "git_diff_unstaged", "git_diff_staged", "git_diff", "git_log", "git_show", "git_branch", "git_add",
   "git_reset", "git_commit", "git_create_branch", "git_checkout"].contains(resource.name)
}
when { context.args has repo_path && ["/WORKSPACE", "/WORKSPACE/"].contains(context.args.repo_path) };

@id("a-checkout-asks")
@reason("A checkout can change any file, so the user must confirm it.")
forbid (principal, action == Action::"call", resource == Tool::"git/git_checkout")
unless { context has confirmed };
