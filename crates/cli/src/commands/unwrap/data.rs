//! Giving what servers keep beside their code back to their bare commands.

use toolbound_deployment::{Deployment, Error, Options};

use super::plan::Unwrapping;

/// To be done while the host's file still has the guard's entries, which hold the commands.
/// Gives a sentence for each server that has data, and whether that was handed back.
pub(super) fn hand_back(options: &Options, plan: &Unwrapping) -> Vec<(bool, String)> {
    let Ok(deployment) = Deployment::open(options.clone()) else { return Vec::new() };
    let one = |name: &str| -> Result<_, Error> {
        let Ok(server) = deployment.server_on_disk(name) else { return Ok(None) };
        let (files, kept_in) = deployment.server_data(&server)?;
        if files.is_empty() {
            return Ok(None);
        }
        Ok(match deployment.hand_data_back(&server) {
            Ok(place) => {
                place.map(|it| (true, format!("The data of {name} is in {}.", it.display())))
            }
            Err(fault) => {
                let kept_in = kept_in.display();
                Some((
                    false,
                    format!("the bare command will not find the data in {kept_in}: {fault}"),
                ))
            }
        })
    };
    let outcomes = plan.edit.restored.iter().map(|restored| one(&restored.server));
    outcomes.filter_map(|it| it.unwrap_or_else(|fault| Some((false, fault.to_string())))).collect()
}
