//! Some pages of a PDF as a PDF of their own. The reader takes a whole file, in a time that grows
//! faster than the file.

use lopdf::{Dictionary, Document, Object, ObjectId, Stream, dictionary};
use toolcrib_sdk::Result;

/// What a page may leave to the nodes above it.
const INHERITED: [&str; 4] = ["Resources", "MediaBox", "CropBox", "Rotate"];
/// Bounds a loop of nodes.
const MAX_TREE_DEPTH: usize = 64;

pub fn of(document: &Document, pages: &[ObjectId]) -> Result<Vec<u8>> {
    let mut excerpt = Document::with_version("1.7");
    excerpt.max_id = document.max_id;
    let tree = excerpt.new_object_id();
    let (mut kids, mut wanted) = (Vec::new(), Vec::new());
    for id in pages {
        let original = document.get_dictionary(*id)?;
        let mut page = Dictionary::new();
        for key in INHERITED.into_iter().chain(["Contents", "UserUnit"]) {
            let nodes = std::iter::successors(Some(original), |node| {
                node.get_deref(b"Parent", document).ok()?.as_dict().ok()
            });
            if let Some(value) =
                (nodes.take(MAX_TREE_DEPTH)).find_map(|it| it.get(key.as_bytes()).ok())
            {
                references(value, &mut wanted);
                page.set(key, value.clone());
            }
        }
        page.set("Type", "Page");
        page.set("Parent", tree);
        kids.push(Object::from(excerpt.add_object(page)));
    }
    while let Some(id) = wanted.pop() {
        if let Some(object) =
            (document.objects.get(&id)).filter(|_| !excerpt.objects.contains_key(&id))
        {
            references(object, &mut wanted);
            excerpt.objects.insert(id, without_pixels(object));
        }
    }
    let count = kids.len() as i64;
    excerpt.set_object(
        tree,
        dictionary! { "Type" => "Pages", "Kids" => kids, "Count" => count },
    );
    let catalog = excerpt.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    excerpt.trailer.set("Root", catalog);
    let mut bytes = Vec::new();
    excerpt.save_to(&mut bytes)?;
    Ok(bytes)
}

fn references(object: &Object, found: &mut Vec<ObjectId>) {
    match object {
        Object::Reference(id) => found.push(*id),
        Object::Array(items) => items.iter().for_each(|item| references(item, found)),
        Object::Dictionary(dict) | Object::Stream(Stream { dict, .. }) => {
            dict.iter().for_each(|(_, value)| references(value, found));
        }
        _ => {}
    }
}

/// The reader needs only a picture's size.
fn without_pixels(object: &Object) -> Object {
    match object {
        Object::Stream(Stream { dict, .. })
            if matches!(dict.get(b"Subtype").and_then(Object::as_name), Ok(b"Image")) =>
        {
            Stream::new(dict.clone(), Vec::new()).into()
        }
        _ => object.clone(),
    }
}
