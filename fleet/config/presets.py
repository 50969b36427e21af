"""The coding agents that `fleet new --program` can write a folder for."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    """How one program is run, and what it needs. `setup` tells the user what is left to do."""

    title: str
    command: tuple[str, ...]
    protocol: str
    hosts: tuple[str, ...]
    env: tuple[str, ...]
    read: tuple[str, ...] = ()
    setup: str


PRESETS = {
    "opencode": Preset(
        title="opencode",
        command=("opencode", "acp"),
        protocol="acp",
        hosts=("opencode.ai", "models.opencode.ai"),
        env=("OPENCODE_CONFIG_CONTENT",),
        read=("~/.config/opencode", "~/.local/share/opencode/auth.json"),
        setup="Log in with `opencode auth login`, and add your provider's host to `hosts` in policy.yaml.",
    ),
    "claude": Preset(
        title="Claude Code",
        command=("claude", "--print", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"),
        protocol="text",
        hosts=("api.anthropic.com", "claude.ai", "platform.claude.com"),
        env=("CLAUDE_CODE_OAUTH_TOKEN",),
        setup="Set CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`, or add ANTHROPIC_API_KEY to `env`.",
    ),
    "codex": Preset(
        title="Codex",
        # Fleet's sandbox is around it, and Codex's own may not start inside that.
        command=("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "-"),
        protocol="text",
        hosts=("api.openai.com", "chatgpt.com", "auth.openai.com"),
        env=("CODEX_API_KEY",),
        read=("~/.codex/auth.json", "~/.codex/config.toml"),
        setup="Log in with `codex login`, so that it writes ~/.codex/auth.json, or set CODEX_API_KEY.",
    ),
    "gemini": Preset(
        title="Gemini CLI",
        command=("gemini", "--acp"),
        protocol="acp",
        hosts=("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
        env=("GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT"),
        read=("~/.gemini/settings.json", "~/.gemini/oauth_creds.json"),
        setup="Start `gemini` once and log in, or set GEMINI_API_KEY.",
    ),
}
