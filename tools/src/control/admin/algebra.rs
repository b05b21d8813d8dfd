//! Makes lists from lists, and counts what they have in common.

use std::sync::Arc;
use std::time::SystemTime;

use adshard_engine::audience::algebra::{Numbered, Operand, Operation};
use adshard_engine::audience::{Forms, Library, lookalike};
use adshard_engine::device::UserKey;
use adshard_engine::notes::{Note, Subject};
use adshard_engine::time::Second;
use adshard_storage::audiences::Kind;
use adshard_storage::audiences::import::ImportReport;
use anyhow::{Result, ensure};
use axum::Json;
use axum::extract::State;

use super::audiences::{served, status, target};
use super::{Document, Refusal};
use crate::audiences::status::{Stage, Standing, Status};
use crate::control::api::{Derivation, Lists, Overlap, Recipe};
use crate::control::{Control, Mistake};
use crate::spare_time;

const MAX_OPERANDS: usize = 100;
const MAX_LOOKALIKES: usize = 50_000_000;

/// Some lists as they stood at one moment.
struct Inputs {
    library: Library,
    singles: Vec<(String, Vec<(UserKey, bool)>)>,
    /// The one owner that any of them has.
    owner: Option<String>,
}

impl Inputs {
    async fn gather(control: &Control, ids: &[String]) -> Result<Inputs> {
        ensure!((1..=MAX_OPERANDS).contains(&ids.len()), Mistake::new(format!("name 1 to {MAX_OPERANDS} lists")));
        let mut inputs = Inputs { library: control.keeper.store.library(), singles: Vec::new(), owner: None };
        let notes = control.fleet.singles().await?;
        for id in ids {
            let Status { id, kind, state, owner, .. } = status(control, id)?;
            ensure!(
                kind == Kind::List && state == Standing::Ready,
                Mistake::new(format!("`{id}` is not a list that is loaded; see `audience list`"))
            );
            if let Some(owner) = owner {
                let first = inputs.owner.get_or_insert_with(|| owner.clone());
                ensure!(
                    *first == owner,
                    Mistake::new(format!("`{id}` belongs to `{owner}`, and cannot be used with a list of `{first}`"))
                );
            }
            let version = inputs.library.lists.get(&id).map(|list| list.version).unwrap_or_default();
            let member = |note: Note<'_>| match note.subject {
                Subject::Member { list, is_in, after } if list == id && after >= version => Some(is_in),
                _ => None,
            };
            let singles = notes
                .iter()
                .filter_map(|(key, notes)| Some((*key, Note::read_all(notes, Second(0)).find_map(member)?)))
                .collect();
            inputs.singles.push((id, singles));
        }
        Ok(inputs)
    }

    fn operands(&self) -> Vec<Operand<'_>> {
        let library = &self.library;
        self.singles.iter().map(|(id, singles)| Operand { id, library, list: library.lists.get(id), singles }).collect()
    }
}

pub(super) async fn overlap(
    State(control): State<Arc<Control>>,
    Document(Lists { of }): Document<Lists>,
) -> Result<Json<Overlap>, Refusal> {
    let inputs = Inputs::gather(&control, &of).await?;
    spare_time::run(move || {
        let operands = inputs.operands();
        let numbered = Numbered::new(&operands, Operation::Intersection).map_err(Mistake::new)?;
        let sizes = operands
            .iter()
            .zip(&numbered.bitmaps)
            .map(|(operand, devices)| (operand.id.into(), devices.len()))
            .collect();
        let [in_all, in_any] =
            [Operation::Intersection, Operation::Union].map(|operation| numbered.apply(operation).len());
        Ok(Json(Overlap { sizes, in_all, in_any }))
    })
    .await?
}

pub(super) async fn derive(
    State(control): State<Arc<Control>>,
    Document(Derivation { id, of, recipe }): Document<Derivation>,
) -> Result<Json<Status>, Refusal> {
    let (id, kind) = target(&control, &id, Some(Kind::List))?;
    let change = control.keeper.begin(&id, kind);
    change.enter(Stage::Combining);
    let (inputs, declared) = (Inputs::gather(&control, &of).await?, control.keeper.declared());
    if let Some(owner) = inputs
        .owner
        .as_ref()
        .filter(|&owner| declared.lists.get(&id).and_then(|list| list.owner.as_ref()) != Some(owner))
    {
        let remedy = format!("first publish `- {{id: {id}, source: upload, owner: {owner}}}` under `audiences`");
        return Err(Refusal::bad_request(format!("what is made from a list of `{owner}` belongs to it too; {remedy}")));
    }
    let keeper = control.keeper.clone();
    let derive = move || {
        let operands = inputs.operands();
        let (file, forms): (_, Vec<_>) = match recipe {
            Recipe::Operation(operation) => {
                let numbered = Numbered::new(&operands, operation).map_err(Mistake::new)?;
                let devices = numbered.apply(operation);
                let file = keeper
                    .store
                    .write(devices.len(), |writer| numbered.keys(&devices, |key| writer.push(key, &[0])))?;
                (file, operands.iter().map(|operand| (operand.forms(), operand.main_forms())).collect())
            }
            Recipe::Lookalikes(size) => {
                ensure!(
                    operands.len() == 1 && (1..=MAX_LOOKALIKES).contains(&size),
                    Mistake::new(format!("name one seed, and a size from 1 to {MAX_LOOKALIKES}"))
                );
                let profiles = Vec::from_iter(inputs.library.profiles.values().map(|profiles| &**profiles));
                let keys =
                    lookalike::expand(&operands[0], &profiles, size, SystemTime::now().into()).map_err(Mistake::new)?;
                let forms = profiles
                    .iter()
                    .map(|profiles| (profiles.forms, profiles.main_forms))
                    .filter(|(_, main)| main.compares_with(operands[0].main_forms()));
                let file = keeper
                    .store
                    .write(keys.len() as u64, |writer| keys.iter().try_for_each(|&key| writer.push(key, &[0])))?;
                (file, forms.collect())
            }
        };
        let (forms, main_forms) = forms
            .into_iter()
            .fold((Forms::default(), Forms::default()), |all, one| (all.0.with(one.0), all.1.with(one.1)));
        let report =
            ImportReport { rows: file.count(), ids: file.count(), forms, main_forms, ..ImportReport::default() };
        change.replace(Some(file), report)
    };
    spare_time::run(derive).await??;
    served(&control, &id).await
}
