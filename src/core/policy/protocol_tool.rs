//! The four tools that stand for MCP's requests for resources and prompts. The gateway defines them, so they have no pin.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProtocolTool {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

/// Which of them a server has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ProtocolTools {
    pub resources: bool,
    pub prompts: bool,
}

impl ProtocolTool {
    pub const ALL: [Self; 4] = [
        Self::ListResources,
        Self::ReadResource,
        Self::ListPrompts,
        Self::GetPrompt,
    ];

    /// It is also the method of the request.
    pub fn name(self) -> &'static str {
        match self {
            Self::ListResources => "resources/list",
            Self::ReadResource => "resources/read",
            Self::ListPrompts => "prompts/list",
            Self::GetPrompt => "prompts/get",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }
}

impl ProtocolTools {
    pub fn each(self) -> impl Iterator<Item = ProtocolTool> {
        ProtocolTool::ALL.into_iter().filter(move |tool| match tool {
            ProtocolTool::ListResources | ProtocolTool::ReadResource => self.resources,
            ProtocolTool::ListPrompts | ProtocolTool::GetPrompt => self.prompts,
        })
    }

    pub fn get(self, name: &str) -> Option<ProtocolTool> {
        self.each().find(|tool| tool.name() == name)
    }
}
