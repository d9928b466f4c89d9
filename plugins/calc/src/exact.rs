//! Plain arithmetic on fractions of any size. It gives up, with None, on all else.

use num_bigint::BigInt;
use num_rational::BigRational as Number;
use num_traits::{One, Signed, ToPrimitive, Zero};

/// About 20,000 digits. This bounds both the work and the result.
const MAX_BITS: u64 = 1 << 16;
const MAX_DECIMALS: usize = 40;
const MAX_DEPTH: u32 = 200;

pub fn evaluate(expression: &str) -> Option<String> {
    let mut parser = Parser(expression);
    let value = parser.sum(0).filter(|_| parser.0.trim().is_empty())?;
    if value.is_integer() {
        return Some(value.to_string());
    }
    let scaled = value.abs() * BigInt::from(10).pow(MAX_DECIMALS as u32);
    if scaled.is_integer() {
        let digits = format!("{:0>width$}", scaled.to_string(), width = MAX_DECIMALS + 1);
        let (whole, decimals) = digits.split_at(digits.len() - MAX_DECIMALS);
        let sign = if value.is_negative() { "-" } else { "" };
        return Some(format!("{sign}{whole}.{}", decimals.trim_end_matches('0')));
    }
    let rounded: f64 = format!("{:.13e}", value.to_f64().filter(|near| near.is_normal())?)
        .parse()
        .ok()?;
    Some(if (1e-6..1e14).contains(&rounded.abs()) {
        format!("approx. {rounded}")
    } else {
        format!("approx. {rounded:e}")
    })
}

fn bits(value: &Number) -> u64 {
    value.numer().bits().max(value.denom().bits())
}

fn bounded(value: Number) -> Option<Number> {
    (bits(&value) <= MAX_BITS).then_some(value)
}

fn power(base: Number, exponent: &Number) -> Option<Number> {
    let exponent = exponent
        .to_integer()
        .to_i32()
        .filter(|_| exponent.is_integer())?;
    let fits = bits(&base) * u64::from(exponent.unsigned_abs()) <= MAX_BITS;
    (fits && (exponent >= 0 || !base.is_zero())).then(|| base.pow(exponent))
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn take(&mut self, among: &str) -> Option<char> {
        self.0 = self.0.trim_start_matches([' ', '\t']);
        self.take_adjacent(among)
    }

    /// A space ends a number: `2e -1` is not `2e-1`.
    fn take_adjacent(&mut self, among: &str) -> Option<char> {
        let found = self.0.chars().next().filter(|c| among.contains(*c))?;
        self.0 = &self.0[1..];
        Some(found)
    }

    fn sum(&mut self, depth: u32) -> Option<Number> {
        let mut value = self.product(depth)?;
        while let Some(operator) = self.take("+-") {
            let other = self.product(depth)?;
            value = bounded(if operator == '+' {
                value + other
            } else {
                value - other
            })?;
        }
        Some(value)
    }

    fn product(&mut self, depth: u32) -> Option<Number> {
        let mut value = self.signed(depth)?;
        while let Some(operator) = self.take("*/%") {
            // In `15% - 3` the sign subtracts from a percentage.
            if operator == '%' && self.take("+-").is_some() {
                return None;
            }
            let other = self.signed(depth)?;
            value = bounded(match operator {
                '*' => value * other,
                _ if other.is_zero() => return None,
                '/' => value / other,
                _ => &value - (&value / &other).floor() * other,
            })?;
        }
        Some(value)
    }

    fn signed(&mut self, depth: u32) -> Option<Number> {
        if depth > MAX_DEPTH {
            return None;
        }
        if let Some(sign) = self.take("+-") {
            return self
                .signed(depth + 1)
                .map(|value| if sign == '-' { -value } else { value });
        }
        let mut value = match self.take("(") {
            Some(_) => self.sum(depth + 1).filter(|_| self.take(")").is_some())?,
            None => self.number()?,
        };
        if self.take("!").is_some() {
            let count = value
                .to_integer()
                .to_u32()
                .filter(|count| value.is_integer() && *count <= 5000)?;
            value = (1..=count)
                .fold(BigInt::one(), |product, factor| product * factor)
                .into();
        }
        match self.take("^") {
            Some(_) => power(value, &self.signed(depth + 1)?),
            None => Some(value),
        }
    }

    fn number(&mut self) -> Option<Number> {
        let whole = self.digits().to_owned();
        let decimals = if self.take_adjacent(".").is_some() {
            self.digits()
        } else {
            ""
        };
        let mut shift = -i32::try_from(decimals.len()).ok()?;
        let digits: BigInt = (whole + decimals).parse().ok()?;
        if self.take_adjacent("eE").is_some() {
            let sign = if self.take_adjacent("+-") == Some('-') {
                -1
            } else {
                1
            };
            shift = shift.checked_add(sign * self.digits().parse::<i32>().ok()?)?;
        }
        Some(power(BigInt::from(10).into(), &BigInt::from(shift).into())? * digits)
    }

    fn digits(&mut self) -> &str {
        let digits;
        (digits, self.0) = self
            .0
            .split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }
}
