//! How much a piece of generated C talks to Python, weighed as `cython -a` weighs it.

fn weight(call: &str) -> u32 {
    let is_word = |text: &str, allowed: fn(u8) -> bool| !text.is_empty() && text.bytes().all(allowed);
    let is_macro = |text: &str| {
        text.len() > 1
            && text.starts_with(|c: char| c.is_ascii_uppercase())
            && is_word(text, |byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let is_function = |text: &str, second: fn(u8) -> bool| {
        matches!(text.as_bytes(), [b'A'..=b'Z', next, ..] if second(*next))
            && is_word(text, |byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    if let Some(helper) = call.strip_prefix("__Pyx_") {
        let is_bookkeeping = ["GOTREF", "GIVEREF", "XGOTREF", "XGIVEREF", "RefNanny", "Trace"]
            .iter()
            .any(|word| helper.starts_with(word));
        if is_bookkeeping || is_macro(helper) {
            return u32::from(!is_bookkeeping);
        }
        if is_function(helper, |byte| byte.is_ascii_lowercase() || byte == b'_') {
            return 2;
        }
    }
    if call
        .strip_prefix("__pyx_convert_")
        .is_some_and(|rest| is_word(rest, |byte| byte.is_ascii_alphabetic() || byte == b'_'))
    {
        return 2;
    }
    let api_call = |(start, _): (usize, &str)| match call[start + 2..].split_once('_')? {
        (area, _)
            if !is_function(area, |byte| byte.is_ascii_lowercase())
                || !is_word(&area[1..], |byte| byte.is_ascii_lowercase()) =>
        {
            None
        }
        (_, action) if is_macro(action) => Some(1),
        (_, action) => is_function(action, |byte| byte.is_ascii_lowercase()).then_some(5),
    };
    call.match_indices("Py").find_map(api_call).unwrap_or(0)
}

pub fn score(code: &str) -> u32 {
    let name_before =
        |(open, _): (usize, &str)| code[..open].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
    code.match_indices('(').filter_map(name_before).map(weight).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn api_calls_weigh_five_helpers_two_and_macros_one() {
        assert_eq!(
            super::score(
                "a = PyNumber_Add(b); __Pyx_GOTREF(a); __Pyx_PyLong_From_long(1); __Pyx_DECREF(a); PyList_GET_ITEM(l); f(x)"
            ),
            9
        );
    }
}
