terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}

provider "openstack" {
  use_octavia = true
}

variable "public" {}
# Not made here: provider 1.31 cannot read a binary secret back, and would replace it at every run.
variable "certificate" {}
variable "weight" { default = 1 }

data "openstack_networking_network_v2" "public" {
  network_id = var.public
}

resource "openstack_networking_network_v2" "shop" {
  name = "shop"
  tags = ["shop", "test"]
}

resource "openstack_networking_subnet_v2" "shop" {
  network_id      = openstack_networking_network_v2.shop.id
  cidr            = "10.0.0.0/24"
  dns_nameservers = ["10.0.0.54", "10.0.0.53"]
}

resource "openstack_networking_router_v2" "edge" {
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "shop" {
  router_id = openstack_networking_router_v2.edge.id
  subnet_id = openstack_networking_subnet_v2.shop.id
}

resource "openstack_networking_secgroup_v2" "web" {
  name = "web"
}

resource "openstack_networking_secgroup_rule_v2" "web" {
  for_each          = toset(["80", "443"])
  security_group_id = openstack_networking_secgroup_v2.web.id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = each.key
  port_range_max    = each.key
  remote_ip_prefix  = "0.0.0.0/0"
}

resource "openstack_networking_port_v2" "web" {
  count              = 2
  network_id         = openstack_networking_network_v2.shop.id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.web.id]
  fixed_ip {
    subnet_id = openstack_networking_subnet_v2.shop.id
  }
}

resource "openstack_lb_loadbalancer_v2" "shop" {
  name               = "shop"
  vip_subnet_id      = openstack_networking_subnet_v2.shop.id
  security_group_ids = [openstack_networking_secgroup_v2.web.id]
}

resource "openstack_networking_floatingip_v2" "shop" {
  pool       = data.openstack_networking_network_v2.public.name
  port_id    = openstack_lb_loadbalancer_v2.shop.vip_port_id
  depends_on = [openstack_networking_router_interface_v2.shop]
}

resource "openstack_lb_listener_v2" "https" {
  loadbalancer_id           = openstack_lb_loadbalancer_v2.shop.id
  protocol                  = "TERMINATED_HTTPS"
  protocol_port             = 443
  default_tls_container_ref = var.certificate
  allowed_cidrs             = ["203.0.113.0/24", "10.0.0.0/8"]
  insert_headers            = { X-Forwarded-For = "true" }
}

resource "openstack_lb_pool_v2" "web" {
  listener_id = openstack_lb_listener_v2.https.id
  protocol    = "HTTP"
  lb_method   = "ROUND_ROBIN"
}

resource "openstack_lb_members_v2" "web" {
  pool_id = openstack_lb_pool_v2.web.id
  dynamic "member" {
    for_each = openstack_networking_port_v2.web
    content {
      address       = member.value.all_fixed_ips[0]
      protocol_port = 80
      weight        = member.key == 0 ? var.weight : 1
    }
  }
}

resource "openstack_lb_monitor_v2" "web" {
  pool_id     = openstack_lb_pool_v2.web.id
  type        = "HTTP"
  url_path    = "/health"
  delay       = 2
  timeout     = 2
  max_retries = 1
}

resource "openstack_lb_listener_v2" "http" {
  loadbalancer_id = openstack_lb_loadbalancer_v2.shop.id
  protocol        = "HTTP"
  protocol_port   = 80
}

resource "openstack_lb_l7policy_v2" "secure" {
  listener_id  = openstack_lb_listener_v2.http.id
  action       = "REDIRECT_TO_URL"
  redirect_url = "https://shop.test/"
}

resource "openstack_lb_l7rule_v2" "all" {
  l7policy_id  = openstack_lb_l7policy_v2.secure.id
  type         = "PATH"
  compare_type = "STARTS_WITH"
  value        = "/"
}

resource "openstack_lb_listener_v2" "dns" {
  loadbalancer_id = openstack_lb_loadbalancer_v2.shop.id
  protocol        = "UDP"
  protocol_port   = 53
}

resource "openstack_lb_pool_v2" "dns" {
  listener_id = openstack_lb_listener_v2.dns.id
  protocol    = "UDP"
  lb_method   = "SOURCE_IP"
  persistence {
    type = "SOURCE_IP"
  }
}

resource "openstack_lb_member_v2" "dns" {
  pool_id       = openstack_lb_pool_v2.dns.id
  subnet_id     = openstack_networking_subnet_v2.shop.id
  address       = "10.0.0.53"
  protocol_port = 53
}

output "address" { value = openstack_networking_floatingip_v2.shop.address }
output "ports" { value = openstack_networking_port_v2.web[*].id }
