//! `toolcrib add --openapi`.

use anyhow::{Result, ensure};

use super::show;
use super::term::{self, say};
use crate::admin::openapi::{ApiPlan, ApiRequest};
use crate::admin::{Action, Admin};
use crate::policy::BaseUrl;

/// With more tools than this, a model's context fills and some clients refuse the list.
const MANY_TOOLS: usize = 100;

#[derive(clap::Args)]
#[group(id = "api", requires = "openapi", conflicts_with_all = ["source", "mount"])]
#[command(next_help_heading = "For a REST API")]
pub struct Args {
    /// Add a REST API from its OpenAPI document
    #[arg(long, value_name = "FILE|URL")]
    pub openapi: Option<String>,
    /// Where the REST API is [default: the document's first server]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<BaseUrl>,
    /// Serve these operations, such as 'POST /orders/*', an id, tag:NAME or '*' [default: GET and HEAD]
    #[arg(long, value_name = "PATTERN")]
    pub operations: Option<Vec<String>>,
}

pub fn run(request: ApiRequest, may_ask: bool, keep_grants: bool, admin: &Admin) -> Result<()> {
    let plan = term::with_spinner("reading the document", || admin.plan_api(request))?;
    let (name, description) = (&plan.name, &plan.description);
    show::description(name, description, show::first_sentence);
    if let Some(takeover) = &plan.takeover {
        show::takeover(name, takeover);
    }
    say!("{name}: sends its requests to {}", plan.base_url);
    if plan.is_private {
        let origin = plan.base_url.origin();
        term::warning(format!(
            "{origin} is not a public address, and the document chose it"
        ));
        let agrees = !may_ask || term::confirm(&format!("Let {name} reach it?"))?;
        ensure!(agrees, "nothing was added");
    }
    plan.apply(admin, keep_grants || ask_consent(&plan, may_ask)?)?;

    let (served, total) = (description.tools.len(), plan.total);
    say!("{name}: added, with {served} of its {total} operations");
    if served > MANY_TOOLS {
        term::note(format!("{served} tools take up much of a model's context."));
        term::hint("select fewer with --operations, or with `operations` in the config");
        term::hint("or keep them all, and serve with --find-tools");
    } else if served + description.left_out.len() < total {
        term::hint("select others with --operations, or with `operations` in the config");
    }
    match admin.unmet_needs(name, &description.manifest.needs) {
        Ok(unmet) => {
            for need in unmet {
                let reason = need.reason.clone();
                if let Some(command) = show::command(admin, &Action::Meet(name.clone(), need)) {
                    term::hint(format!("{reason}: {command}"));
                }
            }
        }
        Err(error) => term::warning(format!("{name} cannot be served yet: {error:#}")),
    }
    Ok(())
}

fn ask_consent(plan: &ApiPlan, may_ask: bool) -> Result<bool> {
    if !plan.needs_consent {
        return Ok(false);
    }
    let (name, digest) = (&plan.name, &plan.description.digest);
    ensure!(
        may_ask,
        "this version would take over {name}'s grants, so nothing was added\n\
         hint: if you trust it, add --keep-grants --sha256 {digest}"
    );
    term::confirm("Take this version, with those grants?")
}
