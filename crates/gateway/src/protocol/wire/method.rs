//! The methods of MCP, in every revision that we speak.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

/// Declares [`Method`] from one list, so that a variant and its name cannot disagree.
macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        /// A message's method. It dereferences to its name on the wire.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Method {
            $($variant,)*
            /// A method outside the specification. It passes only if the operator lists it.
            Other(String),
        }

        impl From<&str> for Method {
            fn from(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    other => Self::Other(other.into()),
                }
            }
        }

        impl Deref for Method {
            type Target = str;

            fn deref(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

methods! {
    // The requests of a host.
    Initialize = "initialize",
    Discover = "server/discover",
    Ping = "ping",
    ListTools = "tools/list",
    CallTool = "tools/call",
    ListPrompts = "prompts/list",
    GetPrompt = "prompts/get",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    ReadResource = "resources/read",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Complete = "completion/complete",
    SetLogLevel = "logging/setLevel",
    Listen = "subscriptions/listen",
    GetTask = "tasks/get",
    ListTasks = "tasks/list",
    CancelTask = "tasks/cancel",
    GetTaskResult = "tasks/result",
    UpdateTask = "tasks/update",
    // The requests of a server.
    Sample = "sampling/createMessage",
    Elicit = "elicitation/create",
    ListRoots = "roots/list",
    // Notifications.
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    LogMessage = "notifications/message",
    RootsChanged = "notifications/roots/list_changed",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    TaskUpdated = "notifications/tasks",
    TaskStatus = "notifications/tasks/status",
    ElicitationComplete = "notifications/elicitation/complete",
    ListenAcknowledged = "notifications/subscriptions/acknowledged",
}

impl Method {
    /// Whether the specification lets a host send this request. Any other spelling could reach the tools of
    /// a lenient server unchecked.
    pub fn is_host_request(&self) -> bool {
        !matches!(self, Self::Other(_)) && !self.is_input_request() && !self.starts_with("notifications/")
    }

    /// Whether this is one of the ways in which a server asks the host for input.
    pub fn is_input_request(&self) -> bool {
        matches!(self, Self::Sample | Self::Elicit | Self::ListRoots)
    }

    /// Whether the request makes a server do something, and answer with content for the model.
    pub fn is_action(&self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether the request carries text of the model's choosing to a server, and so needs a route.
    pub fn is_routed(&self) -> bool {
        self.is_action() || matches!(self, Self::Subscribe | Self::Complete)
    }
}

impl Display for Method {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
