//! Which targets and addresses a profile lets a child connect to.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::children::sandbox::refused::Refused;
use crate::config::{Network, Target};

pub fn check_target(network: &Network, target: &Target) -> Result<(), Refused> {
    if network.denied_domains.cover(target) {
        return Err(Refused::Denied(target.clone()));
    }
    if !network.allowed_domains.cover(target) {
        return Err(Refused::NotAllowed(target.clone()));
    }
    Ok(())
}

pub async fn resolve(target: &Target) -> io::Result<Vec<SocketAddr>> {
    match target.address() {
        Some(address) => Ok(vec![address]),
        None => Ok(tokio::net::lookup_host(target.to_string()).await?.collect()),
    }
}

/// Those of the addresses `found` for `target` that may be used. It is an error if that leaves none of them.
pub fn permitted(network: &Network, target: &Target, found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refused> {
    let mut permitted = Vec::new();
    let mut refused = None;
    for address in found {
        let as_target = Target::from(address);
        if network.denied_domains.name(&as_target) {
            refused = Some(Refused::Denied(as_target));
        } else if is_public(address.ip()) || network.allowed_domains.name(&as_target) {
            permitted.push(address);
        } else {
            refused = Some(Refused::Private(target.clone(), address.ip()));
        }
    }
    refused.filter(|_| permitted.is_empty()).map_or(Ok(permitted), Err)
}

/// Whether it is an address on the internet, and not one of this machine, its own network or its provider's.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => matches!(first, 0x2000..=0x3fff),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Domain;

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.100.1.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.1.1 192.0.0.8 224.0.0.1 \
            255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: 2001::1 fc00::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in "192.0.2.1 172.32.0.1 100.128.0.1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2001:db8::1".split(' ') {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn of_a_names_addresses_only_the_public_and_the_listed_are_used() {
        let mut network = Network::default();
        let allowed = ["*", "10.0.0.1:443", "10.0.0.3:80"].map(|it| Domain::parse(it).unwrap());
        network.allowed_domains.0.extend(allowed);
        network.denied_domains.0.push(Domain::parse("192.0.2.9").unwrap());
        let target = Target::parse("a.test:443").unwrap();
        let addresses = |list: &[&str]| Vec::from_iter(list.iter().map(|it| SocketAddr::new(it.parse().unwrap(), 443)));
        let found = addresses(&["10.0.0.1", "10.0.0.2", "10.0.0.3", "192.0.2.9", "192.0.2.1"]);
        assert_eq!(
            permitted(&network, &target, found),
            Ok(addresses(&["10.0.0.1", "192.0.2.1"]))
        );
        assert!(permitted(&network, &target, addresses(&["10.0.0.2", "192.0.2.9"])).is_err());
    }
}
