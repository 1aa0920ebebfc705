<!-- libvirt's usual addresses are those of L1's own network, in L0. -->
<network>
  <name>default</name>
  <forward/>
  <bridge name='virbr0' stp='off'/>
  <ip address='192.168.123.1' netmask='255.255.255.0'>
    <dhcp><range start='192.168.123.2' end='192.168.123.254'/></dhcp>
  </ip>
</network>
