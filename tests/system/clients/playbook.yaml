- hosts: localhost
  gather_facts: false
  tasks:
    - openstack.cloud.address_scope: {name: scope, ip_version: "4"}
    - openstack.cloud.subnet_pool:
        name: pool
        prefixes: [10.8.0.0/16]
        default_prefix_length: 24
        address_scope: scope
    - openstack.cloud.network: {name: red, mtu: 1400, port_security_enabled: true}
    - openstack.cloud.subnet:
        name: red4
        network: red
        subnet_pool: pool
        cidr: 10.8.0.0/24
        dns_nameservers: [10.8.0.53]
        host_routes: [{destination: 10.9.0.0/16, nexthop: 10.8.0.9}]
      register: red4
    - openstack.cloud.router:
        name: edge
        network: outside
        enable_snat: true
        interfaces: [red4]
    - openstack.cloud.security_group: {name: web, description: Web servers}
    - openstack.cloud.security_group_rule:
        security_group: web
        protocol: tcp
        port_range_min: 80
        port_range_max: 80
        remote_ip_prefix: 0.0.0.0/0
    - openstack.cloud.port:
        name: web
        network: red
        fixed_ips: [{ip_address: 10.8.0.5, subnet_id: "{{ red4.subnet.id }}"}]
        security_groups: [web]
        allowed_address_pairs: [{ip_address: 10.8.0.200, mac_address: "fa:16:3e:00:00:09"}]
        extra_dhcp_opts: [{opt_name: bootfile-name, opt_value: pxelinux.0, ip_version: 4}]
