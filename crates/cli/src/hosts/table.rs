//! The hosts that we know. A new host is a row here, which makes `audit` and `adopt` find its
//! configs and keeps `write` grants away from them.
//!
//! In a place, `{a,b}` stands for each of the alternatives, and `*` for any part of one name.

pub struct Host {
    pub name: &'static str,
    /// The user's own configs. A place starts with `~` (the home folder), `APP` (each folder of
    /// application settings), `EDITOR` (the user folder of VS Code and of its forks) or `$VARIABLE`.
    pub user: &'static [&'static str],
    /// The administrator's configs.
    pub machine: &'static [&'static str],
    /// The configs of installed plugins, which their authors wrote.
    pub plugins: &'static [&'static str],
    /// The configs within a project, without `*`. A folder stands for the files in it.
    pub project: &'static [&'static str],
    /// The keys that lead to its servers, with `/` between them. `*` names a project's folder.
    pub servers: &'static [&'static str],
    /// The keys with which an entry turns itself off. The host starts one that uses another.
    pub off_keys: &'static [&'static str],
}

const DEFAULTS: Host = Host {
    name: "",
    user: &[],
    machine: &[],
    plugins: &[],
    project: &[],
    servers: &["mcpServers"],
    off_keys: &["disabled"],
};

/// The host that is assumed for a file in none of the places below.
pub const UNKNOWN: Host = Host {
    name: "unknown host",
    servers: &[
        "mcpServers",
        "projects/*/mcpServers",
        "servers",
        "context_servers",
        "mcp_servers",
        "amp.mcpServers",
        "mcp/servers",
        "mcp",
    ],
    off_keys: &["disabled", "enabled"],
    ..DEFAULTS
};

pub const EDITOR: &str = "{APP/{Code,Code - Insiders,Code - OSS,VSCodium,Cursor,Windsurf,Trae,Kiro},\
    ~/{.vscode-server,.vscode-server-insiders,.vscode-remote,.cursor-server}/data,\
    ~/.var/app/com.visualstudio.code/config/Code,~/.local/share/code-server,\
    $VSCODE_PORTABLE/user-data,$VSCODE_APPDATA/Code}/User";

pub const HOSTS: &[Host] = &[
    Host {
        name: "Claude Desktop",
        user: &["APP/Claude/claude_desktop_config.json"],
        off_keys: &[],
        ..DEFAULTS
    },
    Host {
        name: "Claude Code",
        user: &["{~,$CLAUDE_CONFIG_DIR}/.claude.json"],
        machine: &["{/etc/claude-code,/Library/Application Support/ClaudeCode}/managed-mcp.json"],
        plugins: &[
            "{~/.claude,$CLAUDE_CONFIG_DIR}/plugins/cache/*/*/*/{.mcp.json,.claude-plugin/plugin.json}",
        ],
        project: &[".mcp.json"],
        servers: &["mcpServers", "projects/*/mcpServers"],
        off_keys: &[],
    },
    Host { name: "Cursor", user: &["~/.cursor/mcp.json"], project: &[".cursor/mcp.json"], ..DEFAULTS },
    Host {
        name: "VS Code",
        user: &["EDITOR/{,profiles/*/}{mcp,settings}.json"],
        project: &[".vscode/{mcp,settings}.json", "{.devcontainer/,.}devcontainer.json"],
        servers: &[
            "servers",
            "mcpServers",
            "mcp/servers",
            "mcp.servers",
            "customizations/vscode/mcp/servers",
        ],
        off_keys: &[],
        ..DEFAULTS
    },
    Host {
        name: "Copilot CLI",
        user: &["{~/.copilot,$COPILOT_HOME,$XDG_CONFIG_HOME/.copilot}/mcp-config.json"],
        project: &[".github/mcp.json"],
        off_keys: &[],
        ..DEFAULTS
    },
    Host {
        name: "Copilot for JetBrains",
        user: &["APP/github-copilot/intellij/mcp.json"],
        servers: &["servers"],
        off_keys: &[],
        ..DEFAULTS
    },
    Host {
        name: "Windsurf",
        user: &["{~/.codeium/windsurf,~/.codeium,APP/devin}/mcp_config.json"],
        project: &[".devin/mcp_config.json", ".windsurf/mcp.json"],
        ..DEFAULTS
    },
    Host {
        name: "Zed",
        user: &["{APP,~/.var/app/dev.zed.Zed/config}/zed/settings.json"],
        project: &[".zed/settings.json"],
        servers: &["context_servers"],
        off_keys: &["enabled"],
        ..DEFAULTS
    },
    Host {
        name: "Codex",
        user: &["{~/.codex,$CODEX_HOME}/{,*.}config.toml"],
        machine: &["/etc/codex/{,managed_}config.toml"],
        project: &[".codex/config.toml"],
        servers: &["mcp_servers"],
        off_keys: &["enabled"],
        ..DEFAULTS
    },
    Host {
        name: "Gemini CLI",
        user: &["{~,$GEMINI_CLI_HOME}/.gemini/settings.json"],
        machine: &[
            "{/etc/gemini-cli,/Library/Application Support/GeminiCli}/{settings,system-defaults}.json",
            "$GEMINI_CLI_SYSTEM_{SETTINGS,DEFAULTS}_PATH",
        ],
        plugins: &["{~,$GEMINI_CLI_HOME}/.gemini/extensions/*/gemini-extension.json"],
        project: &[".gemini/settings.json"],
        servers: &["mcpServers", "mcp/serverCommand"],
        off_keys: &[],
    },
    Host {
        name: "Antigravity",
        user: &["~/.gemini/{antigravity,config}/mcp_config.json"],
        project: &[".agents/mcp_config.json"],
        ..DEFAULTS
    },
    Host {
        name: "Qwen Code",
        user: &["~/.qwen/settings.json"],
        project: &[".qwen/settings.json"],
        off_keys: &[],
        ..DEFAULTS
    },
    Host {
        name: "Cline",
        user: &[
            "{EDITOR/globalStorage/saoudrizwan.claude-dev,{~/.cline,$CLINE_DIR}/data}/settings/cline_mcp_settings.json",
        ],
        ..DEFAULTS
    },
    Host {
        name: "Roo Code",
        user: &["EDITOR/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
        project: &[".roo/mcp.json"],
        ..DEFAULTS
    },
    Host {
        name: "Kilo Code",
        user: &["EDITOR/globalStorage/kilocode.kilo-code/settings/mcp_settings.json"],
        project: &[".kilocode/mcp.json"],
        ..DEFAULTS
    },
    Host {
        name: "Continue",
        user: &["{~/.continue,$CONTINUE_GLOBAL_DIR}/{config.yaml,config.json,mcpServers/*.{json,yaml,yml}}"],
        project: &[".continue/mcpServers"],
        ..DEFAULTS
    },
    Host {
        name: "Goose",
        user: &["{APP/goose,$GOOSE_PATH_ROOT/config}/config.yaml"],
        servers: &["extensions"],
        off_keys: &["enabled"],
        ..DEFAULTS
    },
    Host {
        name: "OpenCode",
        user: &[
            "{APP/opencode,~/.opencode,$OPENCODE_CONFIG_DIR}/opencode.{json,jsonc}",
            "APP/opencode/config.json",
            "$OPENCODE_CONFIG",
        ],
        machine: &["{/etc,/Library/Application Support}/opencode/opencode.{json,jsonc}"],
        project: &["{,.opencode/}opencode.{json,jsonc}"],
        servers: &["mcp/servers", "mcp"],
        off_keys: &["disabled", "enabled"],
        ..DEFAULTS
    },
    Host {
        name: "Amp",
        user: &["APP/amp/settings.{json,jsonc}", "$AMP_SETTINGS_FILE"],
        project: &[".amp/settings.json"],
        servers: &["amp.mcpServers"],
        ..DEFAULTS
    },
    Host {
        name: "Crush",
        user: &["APP/crush/crush.json"],
        project: &["{,.}crush.json"],
        servers: &["mcp"],
        ..DEFAULTS
    },
    Host {
        name: "Kiro",
        user: &["~/.kiro/{settings/mcp,agents/*}.json"],
        project: &[".kiro/settings/mcp.json"],
        ..DEFAULTS
    },
    Host {
        name: "Amazon Q",
        user: &["~/.aws/amazonq/{mcp,default,agents/*,cli-agents/*}.json"],
        project: &[".amazonq/{mcp,default}.json"],
        ..DEFAULTS
    },
    Host { name: "Junie", user: &["~/.junie/mcp/mcp.json"], project: &[".junie/mcp/mcp.json"], ..DEFAULTS },
    Host { name: "Factory", user: &["~/.factory/mcp.json"], project: &[".factory/mcp.json"], ..DEFAULTS },
    Host { name: "Trae", project: &[".trae/mcp.json"], ..DEFAULTS },
    Host { name: "LM Studio", user: &["~/.lmstudio/mcp.json"], ..DEFAULTS },
    Host { name: "Kimi CLI", user: &["~/.kimi/mcp.json"], ..DEFAULTS },
    Host {
        name: "Mistral Vibe",
        user: &["{~/.vibe,$VIBE_HOME}/config.toml"],
        project: &[".vibe/config.toml"],
        servers: &["mcp_servers"],
        ..DEFAULTS
    },
];
