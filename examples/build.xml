<!-- Plain libvirt XML. Make the request with options: nsevctl create build.xml, then the tenant and its trust in L1. -->
<domain type='kvm'>
  <name>build</name>
  <memory unit='GiB'>2</memory>
  <vcpu>1</vcpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/var/lib/libvirt/boot/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/boot/initrd</initrd>
    <cmdline>console=ttyS0 quiet guest=build</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <serial type='pty'>
      <log file='/var/log/libvirt/qemu/build-console.log'/>
    </serial>
  </devices>
</domain>
