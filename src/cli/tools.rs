//! `metamcp tools`.

use serde_json::json;

use super::flags::Context;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::core::error::Result;
use crate::core::output::{self, Answer};
use crate::core::record::GatewayTool;
use crate::gateway::surface;
use crate::json::json_line;

#[derive(clap::Args)]
pub struct Tools {
    /// Compare with the bytes that each cached server would cost if it were connected directly
    #[arg(long)]
    cost: bool,
}

impl Tools {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let tools = GatewayTool::ALL.map(GatewayTool::definition);
        let bytes = json_line(&tools).len();
        if self.cost {
            return cost(context, bytes);
        }
        if context.flags.json {
            return Answer::Yes.saying(&json_line(
                &json!({"tools": tools, "instructions": surface::INSTRUCTIONS}),
            ));
        }
        for tool in &tools {
            let text = |key| tool.get(key).and_then(|value| value.as_str()).unwrap_or_default();
            let parameters = tool
                .pointer("/inputSchema/properties")
                .and_then(|value| value.as_object());
            let parameters: Vec<_> = parameters
                .into_iter()
                .flat_map(|all| all.keys())
                .map(String::as_str)
                .collect();
            output::say(&format!(
                "{}({})\n    {}",
                text("name"),
                parameters.join(", "),
                text("description")
            ))?;
        }
        Answer::Yes.saying(&format!("\nThe list is {bytes} bytes of JSON, whatever is configured."))
    }
}

fn cost(context: &Context, gateway: usize) -> Result<Answer> {
    let places = context.places()?;
    let config = Config::load(&places)?;
    let catalog = Catalog::new(places.cache());
    let size = |name, entry| {
        catalog
            .listing_of_entry(name, entry, &places.principal)
            .map(|known| (known.listing.tools().len(), known.listing.to_json().text().len()))
    };
    let servers: Vec<_> = config
        .selected(&context.toolsets())?
        .into_iter()
        .map(|(name, entry)| (name, size(name, entry)))
        .collect();
    let (tools, direct) = servers
        .iter()
        .filter_map(|(_, size)| *size)
        .fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
    if context.flags.json {
        let rows = servers.iter().map(|(name, size)| json!({"name": name, "toolCount": size.map(|size| size.0), "bytes": size.map(|size| size.1)}));
        return Answer::Yes.saying(&json_line(
            &json!({"servers": rows.collect::<Vec<_>>(), "directBytes": direct, "gatewayBytes": gateway}),
        ));
    }
    let width = servers.iter().map(|(name, _)| name.len()).fold(20, usize::max);
    let row = |name: &str, (tools, bytes): (usize, usize)| format!("{name:width$} {tools:>6} {bytes:>10}");
    let mut lines = vec![format!("{:width$} {:>6} {:>10}", "server", "tools", "bytes")];
    lines.extend(servers.iter().map(|(name, size)| {
        size.map_or(
            format!("{name:width$} not cached; run `metamcp refresh {name}`"),
            |size| row(name, size),
        )
    }));
    lines.extend([
        String::new(),
        row("connected directly", (tools, direct)),
        row("through metamcp", (GatewayTool::ALL.len(), gateway)),
    ]);
    Answer::Yes.saying(&lines.join("\n"))
}
