//! `toolcrib remove`.

use super::show;
use super::term::say;
use crate::admin::Admin;

#[derive(clap::Args)]
#[command(after_help = "\
Its /data is set aside, not deleted. A later plugin of the same name starts with nothing.

Example:
  toolcrib remove weather")]
pub struct Args {
    /// The plugin
    #[arg(value_parser = show::plugin_name)]
    name: String,
}

pub fn run(Args { name }: Args, admin: &Admin) -> anyhow::Result<()> {
    let plan = admin.plan_remove(&name)?;
    let removed = plan.apply(admin)?;
    for file in plan.files {
        say!("{name}: deleted {}", file.display());
    }
    if plan.removes_table {
        let config = admin.home.config.display();
        say!("{name}: took its grants and settings out of {config}");
    }
    if let Some(package) = removed.package {
        say!("{name}: deleted {package}");
    }
    for folder in removed.data {
        say!("{name}: moved its data to {}", folder.display());
    }
    Ok(())
}
