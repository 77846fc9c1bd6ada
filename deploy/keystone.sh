#!/bin/sh -e
# Baryon's account and endpoints, and the roles of Nova's account. Run it as an admin of Keystone.
openstack user create baryon --password PASSWORD
for user in baryon nova; do
    openstack role add --user $user --project service service
    openstack role add --user $user --project service admin
done
openstack service create --name baryon network
openstack service create --name baryon-load-balancer load-balancer
for interface in public internal; do
    openstack endpoint create --region RegionOne network $interface https://192.0.2.11:9696
    openstack endpoint create --region RegionOne load-balancer $interface https://192.0.2.11:9696/load-balancer
done
