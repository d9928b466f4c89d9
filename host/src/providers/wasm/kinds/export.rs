//! An exported function whose type is checked once, not on every call.

use std::marker::PhantomData;

use anyhow::Context;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower, TypedFunc,
};

use super::Entered;
use crate::providers::wasm::instance::state::State;

pub struct Export<Params, Return> {
    index: ComponentExportIndex,
    signature: PhantomData<fn(Params) -> Return>,
}

impl<Params, Return> Export<Params, Return>
where
    Params: ComponentNamedList + Lower + Send + Sync,
    Return: Lift + Send + Sync + 'static,
{
    /// None if the component does not export `interface`.
    pub fn find(
        pre: &InstancePre<State>,
        interface: &str,
        name: &str,
    ) -> anyhow::Result<Option<Self>> {
        let component = pre.component();
        let Some(instance) = component.get_export_index(None, interface) else {
            return Ok(None);
        };
        let Some((ComponentItem::ComponentFunc(function), index)) =
            component.get_export(Some(&instance), name)
        else {
            anyhow::bail!("its `{interface}` has no function `{name}`");
        };
        function
            .typecheck::<Params, (Return,)>(&pre.instance_type())
            .map_err(anyhow::Error::from)
            .with_context(|| format!("`{name}` in its `{interface}` has the wrong type"))?;
        Ok(Some(Self {
            index,
            signature: PhantomData,
        }))
    }

    #[expect(unsafe_code)]
    pub async fn call(&self, guest: &mut Entered<'_>, params: Params) -> wasmtime::Result<Return> {
        let Some(function) = guest.instance.get_func(&mut *guest.store, self.index) else {
            wasmtime::bail!("the export belongs to another component");
        };
        // SAFETY: `find` checked this export's type, and an index resolves only in its component.
        let function = unsafe { TypedFunc::<Params, (Return,)>::new_unchecked(function) };
        Ok(function.call_async(&mut *guest.store, params).await?.0)
    }
}
