<!-- A tenant who distrusts L1. The request is the one element in <metadata>; the rest is ordinary libvirt XML. -->
<domain type='qemu'>
  <name>bank</name>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" tenant="bank" l1="untrusted" min-variant="sev-snp"/>
  </metadata>
  <memory unit='MiB'>512</memory>
  <vcpu>1</vcpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    <kernel>/var/lib/libvirt/boot/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/boot/initrd</initrd>
    <cmdline>console=ttyS0 quiet guest=bank</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <serial type='pty'>
      <log file='/var/log/libvirt/qemu/bank-console.log'/>
    </serial>
  </devices>
</domain>
