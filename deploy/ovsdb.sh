#!/bin/sh -e
# ovsdb.sh ADDRESS
# Has a node's OVSDB listen for controllers on that address, and for Nova on loopback. Other managers stay.
address=${1:?give the address at which controllers reach this node}
ovs-vsctl set-ssl /etc/baryon/node-tls/key.pem /etc/baryon/node-tls/cert.pem /etc/baryon/node-tls/ca.pem
for target in "pssl:6640:$address" ptcp:6640:127.0.0.1; do
    ovs-vsctl get-manager | grep -qxF "$target" ||
        ovs-vsctl --id=@new create Manager "target=\"$target\"" inactivity_probe=60000 \
            -- add Open_vSwitch . manager_options @new
done
